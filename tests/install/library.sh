# The library, the header and the command, from C, C++ and CMake.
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
cat > CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.16)
project(shout C)
find_package(Weir $(pkg-config --modversion weir) REQUIRED)
add_executable(shout shout.c)
target_link_libraries(shout Weir::weir)
END
cmake -B cmake -DCMAKE_PREFIX_PATH="$work/the prefix" > /dev/null
cmake --build cmake > /dev/null

weir start
test "$(./shout hello)" = HELLO
test "$(cmake/shout again)" = AGAIN
test "$(weir run -- echo ran)" = ran
weir perf --quick --svg plot.svg spinning | grep -q 'floor ='
python3 -c 'import xml.dom.minidom as dom; assert len(dom.parse("plot.svg").getElementsByTagName("polyline")) >= 3'
weir stop
