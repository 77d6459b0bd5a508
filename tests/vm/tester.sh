# What the scripts that systemd.py runs have in common. They run as root, and Weir as "tester".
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

start_user_manager() {
    chown tester:tester /home/tester
    loginctl enable-linger tester
    eventually "systemctl is-active user@1000"
}
