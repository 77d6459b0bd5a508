#!/bin/sh
# usage: task NAME LINES SECONDS FAILURES
# A task of the power cuts. It enters its run in the ledger, and fails in its first FAILURES attempts.
echo "@ began $1 $WEIR_TASK $WEIR_ATTEMPT" > /dev/console
if [ "$2" != 0 ]; then
    echo "attempt $WEIR_ATTEMPT of $1"
    seq "$2"
fi
sleep "$3"

code=$((WEIR_ATTEMPT <= $4))
echo "@ ended $1 $code" > /dev/console
exit $code
