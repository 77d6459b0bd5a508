# For the tests that run as root, in a network namespace of their own. Whatever they start with
# `daemon` is ended by its id, and their folder is removed.
set -eu
work=$(mktemp -d)
cd "$work"
export WEIR_RUNTIME_DIR="$work/run" WEIR_STATE_DIR="$work/state"
unset WEIR_POOL
daemons=

clear_up() {
    status=$?
    [ $status = 0 ] || tail -n 20 ./*.log ./*.out run/*/log || true
    for folder in run/weir-*; do weir stop --pool "${folder#run/weir-0-}" 2> /dev/null || true; done
    for pid in $daemons; do kill "$pid" 2> /dev/null && wait "$pid" 2> /dev/null || true; done
    cd / && rm -rf "$work"
    exit $status
}
trap clear_up EXIT

daemon() {
    name=$1
    shift
    "$@" > "$name.log" 2>&1 &
    daemons="$! $daemons"
}

eventually() {
    end=$(($(date +%s) + 90))
    until eval "$1" > /dev/null 2>&1; do
        [ "$(date +%s)" -lt $end ] || { echo "never happened: $1"; exit 1; }
        sleep 0.05
    done
}

node_count() {
    weir nodes "$@" | tail -n +2 | wc -l
}

ip link set lo up
weir keygen key
