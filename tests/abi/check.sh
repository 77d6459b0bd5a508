#!/bin/sh
# usage: check.sh LIBRARY [--record]
# Fails if the library differs from its record by more than new functions, new constants, or new fields at
# the end of an options struct. The record is renewed at a release, to take in what has been added.
set -eu
here=$(dirname "$0")
include=$here/../../include

# The values of the errors and the statuses are in no function's type.
constants() { grep -o 'X(WEIR_[A-Z_]*, -\?[0-9]*' "$include/weir.h" | cut -c3- | sort; }

abidw --headers-dir "$include" --drop-private-types --drop-undefined-syms --exported-interfaces-only \
    --no-corpus-path --no-comp-dir-path --no-architecture --no-elf-needed --no-show-locs "$1" > "$1.abi"

if [ "${2:-}" = --record ]; then
    cp "$1.abi" "$here/libweir.abi"
    constants > "$here/constants"
fi

abidiff --no-added-syms --suppressions "$here/growth" "$here/libweir.abi" "$1.abi"
constants | comm -23 "$here/constants" - | { ! sed 's/$/ has gone, or changed/' | grep .; }
echo "1 passed, 0 failed"
