# What reboots.py runs under systemd. Nothing here starts the pool but the unit.
tester() {
    setpriv --reuid 1000 --regid 1000 --clear-groups env -i -C /home/tester HOME=/home/tester \
        PATH=/usr/local/bin:/bin XDG_RUNTIME_DIR=/run/user/1000 "$@"
}

eventually() {
    end=$(($(date +%s) + 90))
    until eval "$1" > /dev/null 2>&1; do
        [ "$(date +%s)" -lt $end ] || { echo "never happened: $1"; exit 1; }
        sleep 0.2
    done
}

# expect PATTERN COMMAND...
expect() {
    pattern=$1
    shift
    answer=$(tester "$@" 2>&1) || true
    echo "$*: $answer"
    echo "$answer" | busybox grep -q "$pattern" || { echo "expected: $pattern"; exit 1; }
}

enable_unit() {
    chown tester:tester /home/tester
    loginctl enable-linger tester
    eventually "systemctl is-active user@1000"
    tester systemctl --user enable --now weir
}

# Leaves two tasks running, one waiting for a dependency and one for a cap.
fill_queue() {
    long='touch /run/user/1000/$WEIR_TASK; [ $WEIR_ATTEMPT = 2 ] || sleep 600; echo attempt $WEIR_ATTEMPT'
    once=$(tester weir submit --needs cpu=0.1 -- sh -c "$long")
    again=$(tester weir submit --needs cpu=0.1 --retries 1 -- sh -c "$long")
    after=$(tester weir submit --after "$again" -- echo after)
    tester weir cap held 0
    held=$(tester weir submit --class held -- echo held)
    echo "once=$once again=$again after=$after held=$held" > /ids
    sync /ids
    eventually "test -e /run/user/1000/$once -a -e /run/user/1000/$again"
}

check_queue() {
    . /ids
    eventually "tester systemctl --user is-active weir"
    expect 'it was running when' weir wait "$once"
    expect crashed weir why "$once"
    tester weir wait "$again" "$after"
    expect 'attempt 2' weir logs "$again"
    expect cap weir why "$held"
    tester weir cap held none
    tester weir wait "$held"
}
