#!/bin/sh
# Checks protocol.pml in full, and shows that it fails without each of its vital steps.
# usage: check.sh BUILD_FOLDER [ERRORS SPIN_OPTION...]
set -eu
model=$(dirname "$(realpath "$0")")/protocol.pml

cases() {
    echo 0 -DCAP=2
    echo 0 -DCAP=1
    echo 1 -DCAP=2 -DWITHOUT_SWAP
    printf '1 -DCAP=1 -DWITHOUT_%s\n' INTENT REPEATED_COMPLETION SEIZED_CHECK IDLE_CHECK LAST_LOOK ANNOUNCING_FIRST
}

if [ $# = 1 ]; then
    cases | xargs -L 1 -P 2 "$0" "$1"
    echo "$(cases | wc -l) passed, 0 failed"
    exit
fi

folder=$1/case$3${4:-}
errors=$2
shift 2
mkdir -p "$folder"
cd "$folder"

spin "$@" -a "$model" > /dev/null
${CC:-cc} -O1 -w -DSAFETY -DNOREDUCE -DNOFAIR -o pan pan.c
./pan -E -n -m100000 -w25 > report || true

if ! grep -q "errors: $errors\$" report || grep -q 'too small\|out of memory' report; then
    cat report
    echo "the model with $* should have had $errors errors"
    exit 1
fi
echo "$*: $(grep -o '[0-9.e+]* states, stored' report), $errors errors"
