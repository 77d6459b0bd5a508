# The steps from which power_cuts.py makes a guest's script. Each enters in the ledger what it is
# about to ask of Weir, and then what Weir answered.
export WEIR_STATE_DIR=/disk/state/weir WEIR_POOL=cuts

# One write, so that the lines of several processes do not mix.
enter() {
    echo "@ $*" > /dev/console
}

fail() {
    enter error "$*"
    exit 1
}

# report EVENT COMMAND...
report() {
    event=$1
    shift
    enter asking
    "$@" > /tmp/report || fail "$* failed"
    enter "$event" "$(gzip -1 < /tmp/report | base64 -w 0)"
}

# If the journal is refused, the run goes on without it, to count what was lost.
start() {
    enter starting
    set -- weir start --resources cpu=4 --workers 1
    "$@" || { enter refused && rm -rf "$WEIR_STATE_DIR" && "$@"; } || fail "weir start failed"
    enter started
}

# log NAME ID LINES
log() {
    enter log "$1" "$(weir logs "$2" | tail -n $(($3 + 1)) | md5sum)"
}

# submit NAME OPTIONS... leaves the id in the variable NAME.
submit() {
    name=$1
    shift
    enter submitting "$name"
    id=$(weir submit "$@" < /dev/null) || fail "weir submit $* failed"
    enter submitted "$name" "$id"
    eval "$name=$id"
}

# await NAME ID
await() {
    answer=$(weir wait "$2" 2>&1) && answer="task $2: done"
    enter waited "$1" "${answer#*task $2: }"
}

# cancel NAME ID
cancel() {
    enter cancelling "$1"
    weir cancel "$2" || fail "weir cancel $2 failed"
    enter cancelled "$1"
}

# cap CLASS N
cap() {
    enter capping "$1" "$2"
    weir cap "$1" "$2" || fail "weir cap $* failed"
    enter capped "$1" "$2"
}
