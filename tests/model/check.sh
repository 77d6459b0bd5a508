#!/bin/sh
# Checks protocol.pml in full, and then shows that it fails without each of its vital steps.
# usage: check.sh BUILD_FOLDER
set -eu
model=$(dirname "$(realpath "$0")")/protocol.pml
mkdir -p "$1"
cd "$1"

passed=0

# expect ERRORS SPIN_OPTIONS...
expect() {
    errors=$1
    shift
    spin "$@" -a "$model" > /dev/null
    ${CC:-cc} -O2 -w -DSAFETY -DNOREDUCE -DNOFAIR -o pan pan.c
    ./pan -E -n -m100000 -w25 > report || true

    if ! grep -q "errors: $errors\$" report || grep -q 'too small\|out of memory' report; then
        cat report
        echo "the model with $* should have had $errors errors"
        exit 1
    fi
    echo "$*: $(grep -o '[0-9.e+]* states, stored' report), $errors errors"
    passed=$((passed + 1))
}

expect 0 -DCAP=1
expect 0 -DCAP=2
expect 1 -DCAP=2 -DWITHOUT_SWAP
for step in INTENT SEIZED_CHECK IDLE_CHECK LAST_LOOK ANNOUNCING_FIRST REPEATED_NOTICE; do
    expect 1 -DCAP=1 "-DWITHOUT_$step"
done
echo "$passed passed, 0 failed"
