#!/bin/sh
# usage: check.sh LIBRARY [--record]
# Fails if the library differs from its record by more than new functions, constants and fields. The
# record is renewed at a release, to take in what has been added.
set -eu
here=$(dirname "$0")
include=$here/../../include
abi=$1.abi

# The value of each error and status, and the place and type of each field, one to a line.
facts() {
    grep -o 'X(WEIR_[A-Z_]*, -\?[0-9]*' "$include/weir.h" | cut -c3-
    awk -F "'" '/<class-decl/ { struct = $2 }
                /<data-member/ { bit = $4 }
                /<var-decl/ && struct ~ /^weir_/ && $2 != "reserved" {
                    print struct "." $2, "at bit " bit, "of type " $4 }' "$abi"
}

abidw --headers-dir "$include" --drop-private-types --drop-undefined-syms --exported-interfaces-only \
    --no-corpus-path --no-comp-dir-path --no-architecture --no-elf-needed --no-show-locs \
    --type-id-style hash "$1" > "$abi"

if [ "${2:-}" = --record ]; then
    cp "$abi" "$here/libweir.abi"
    facts > "$here/facts"
fi

abidiff --no-added-syms --suppressions "$here/structs" "$here/libweir.abi" "$abi"
facts | grep -vxFf - "$here/facts" | { ! sed 's/$/ has gone, or changed/' | grep .; }
echo "1 passed, 0 failed"
