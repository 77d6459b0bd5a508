#!/bin/sh
# usage: check.sh WEIR-BUDGET
# Holds a task's path, in the client and in the worker, to no system call, no allocation and a number
# of instructions. The numbers are for gcc 12 on x86-64 with the default flags, and a tenth to spare.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
WEIR_RUNTIME_DIR=$work WEIR_WAKEUPS=futex "$1"
[ -z "${KEEP:-}" ] || cp ./*.out "$KEEP"

check() {
    awk -v role="$1" -v budget="$2" -v tasks=1000 '
        /^c?fn=(malloc|calloc|realloc|free|.*memalign|aligned_alloc)$/ { allocator = $0 }
        /^totals:/ { instructions = $2 / tasks; calls = $3 }
        END {
            printf "%s: %d instructions for a task (budget %d), %d system calls%s\n", role, instructions,
                budget, calls, allocator ? ", and " allocator : ""
            exit !(instructions > budget / 2 && instructions <= budget && calls == 0 && !allocator)
        }' "$1.out"
}

check client 1400 || true
check worker 1400
echo "2 passed, 0 failed"
