#!/bin/sh
# Installs from a copy of the tree, deletes the copy, and uses what was installed as a user would.
set -eu
source=$(dirname "$(realpath "$0")")/..
work=$(mktemp -d)
export WEIR_RUNTIME_DIR="$work/run"
unset WEIR_POOL MAKEFLAGS
trap 'weir stop 2> /dev/null || true; rm -rf "$work"' EXIT
cd "$work"

mkdir tree
(cd "$source" && cp -R Makefile include src shm workers perf tests docs "$work/tree")
make -s -j2 -C tree install CFLAGS=-O0 PREFIX="$work/the prefix" DESTDIR="$work/stage"
mv "stage$work/the prefix" .
cp tree/docs/examples/* .
rm -rf tree stage

PATH="$work/the prefix/bin:$PATH"
export PKG_CONFIG_PATH="$work/the prefix/lib/pkgconfig"
flags=$(pkg-config --cflags --libs weir)
library="the prefix/lib/libweir.so"

# The library exports what the header declares, and links nothing but libc and liburing.
grep -v '^typedef\|^ *//' "the prefix/include/weir.h" | grep -o '^[a-z].*[ *]weir_[a-z_]*(' |
    grep -o 'weir_[a-z_]*($' | tr -d '(' | sort > declared
nm -D --defined-only --without-symbol-versions "$library" | awk '$2 == "T" { print $3 }' | sort | cmp - declared
nm -g --defined-only "the prefix/lib/libweir.a" | awk 'NF == 3 { print $3 }' | sort | cmp - declared
readelf -d "$library" | grep -q 'SONAME.*libweir.so.0'
test -z "$(readelf -d "$library" | grep NEEDED | grep -v 'libc\.so\|liburing\|ld-linux')"
readelf -d "the prefix/lib/weir/weir-worker" | grep -q jemalloc

eval "cc -shared -fPIC shout_task.c $flags -o shout.so"
eval "c++ -Wall -Wextra -Werror -pedantic -xc++ -Wno-missing-field-initializers -std=c++20 shout.c $flags -o shout"
weir start
test "$(./shout hello)" = HELLO
test "$(weir run -- echo ran)" = ran
weir perf --quick spinning | grep -q 'floor ='
weir stop

eval "cc -shared -fPIC gzip_task.c $flags -lz -o gzip_task.so"
eval "cc gzip.c $(pkg-config --cflags weir) 'the prefix/lib/libweir.a' -luring -o weir-gzip"
: > empty
cat "the prefix"/lib/weir/* "the prefix"/lib/weir/* > large
./weir-gzip empty large > /dev/null
gzip -dc empty.gz | cmp - empty
gzip -dc large.gz | cmp - large

# The shell examples of a page, in order.
run_examples() {
    sed -n '/^```sh$/,/^```$/{/^```/d;/^make /d;/^export PATH/d;p}' "$source/$1" > examples.sh
    EXAMPLES="$work" sh -e examples.sh > printed 2>&1 || { cat printed; exit 1; }
}

# They do not quote what pkg-config prints.
ln -s "the prefix" prefix
sed 's/the\\ prefix/prefix/' "the prefix/lib/pkgconfig/weir.pc" > weir.pc
export PKG_CONFIG_PATH="$work"

run_examples docs/scheduling.md
for line in licensed 'made way' nested 'deadlock: task' 'the sum is 385' '2 of 3' 'out of memory: the pool'; do
    grep -q "$line" printed || { cat printed; echo "no \"$line\""; exit 1; }
done

# Any port that is free will do.
/usr/sbin/nats-server -a 127.0.0.1 -p -1 -l probe.log & probe=$!
until grep -qs 'Server is ready' probe.log; do sleep 0.1; done
kill $probe && wait $probe || true
export PORT="$(sed -n 's/.*client connections on 127.0.0.1://p' probe.log)"
run_examples docs/cluster.md
grep -q 'ran on large' printed
grep -q 'rank . on small' printed

cp "$source/README.md" .
mkdir docs && ln -s .. docs/examples
run_examples README.md
grep -q HELLO printed
rmdir run

echo "1 passed, 0 failed"
