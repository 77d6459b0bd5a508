#!/bin/sh
# The broker and the nodes "a" and "c" are on one side of a link, and "b" is on the other. The link
# is cut so that packets vanish and no connection is reset.
. "$(dirname "$0")/common.sh"

daemon far unshare --net sleep infinity
far=$!
eventually "[ \$(readlink /proc/$far/ns/net) != $(readlink /proc/$$/ns/net) ]"
far() { nsenter --net="/proc/$far/ns/net" "$@"; }

ip link add near type veth peer name far netns $far
ip address add 10.0.0.1/24 dev near
ip link set near up
far ip address add 10.0.0.2/24 dev far
far ip link set far up
cut() { tc qdisc add dev near root pfifo limit 0 && far tc qdisc add dev far root pfifo limit 0; }
heal() { tc qdisc del dev near root && far tc qdisc del dev far root; }

daemon broker nats-server -a 10.0.0.1 -p 4222
eventually "grep -q 'Server is ready' broker.log"
join="start --join nats://10.0.0.1:4222 --key key --set node_timeout=2s"
weir $join --node a --resources cpu=0
far weir $join --node b --pool b --resources cpu=2

# Each run is noted, and lasts until its gate exists.
task() {
    weir submit --retries "$2" -- sh -c \
        'echo $WEIR_NODE $$ >> $0.runs; until [ -e $0.$WEIR_NODE ]; do sleep 0.01; done; echo from $WEIR_NODE' "$1"
}

echo "a short cut loses nothing"
id=$(task short 0)
eventually "test -s short.runs"
cut
touch short.b
eventually "weir nodes | grep -q 'b  *silent'"
heal
weir wait "$id"
test "$(weir logs "$id")" = "from b"

echo "a long one is a crash, and with retries a second run, whose result is the only one"
once=$(task once 0)
twice=$(task twice 1)
eventually "test -s once.runs -a -s twice.runs"
weir $join --node c --pool c --resources cpu=1
cut
touch twice.b twice.c
weir wait "$once" 2>&1 | grep 'it was on node "b", which was lost'
weir wait "$twice"

echo "the far side works alone, and ends the guests that it still has"
test "$(weir run --pool b -- printenv WEIR_NODE)" = b
eventually "[ \$(node_count --pool b) = 1 ]"
eventually "! kill -0 $(awk '{ print $2 }' once.runs)"

echo "after it heals the nodes meet again, and nothing stale arrives"
heal
eventually "[ \$(node_count) = 3 ]"
test "$(weir run --on b -- printenv WEIR_NODE)" = b
test "$(weir logs "$twice")" = "from c"
test "$(awk '{ printf $1 }' once.runs twice.runs)" = bbc

echo "1 passed, 0 failed"
