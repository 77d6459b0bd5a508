#include "gateway/membership/peers.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "gateway/core/gateway.h"
#include "gateway/dispatch/messages.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/transport/broker.h"

#define CONGESTED_SIZE (8 * MIB)
#define DATA_SIZE_MAX (128 * KIB)
#define NEAR_SLACK_NS (100 * MILLISECOND_NS)
#define COMPLAINT_INTERVAL_NS (10 * SECOND_NS)

enum { PACKET_OVERHEAD = SEAL_OVERHEAD + 64, NEAR_BEATS = 3, KEEPALIVES_PER_TIMEOUT = 4 };

static struct peer own;
struct peer *const self = &own;
struct list peers = {&peers, &peers};

static struct sealer sealer;
static int peer_count;
static unsigned connection;
static int64_t disconnected_ns;

static struct peer *enter(struct peer *peer)
{
    list_append(&peers, &peer->in_peers);
    list_init(&peer->routes);
    list_init(&peer->inbound_queues);
    randombytes_buf(&peer->session, sizeof peer->session);
    peer->session |= 1;
    peer_count++;
    return peer;
}

int peers_open(void)
{
    int error = seal_open(&sealer, membership->key);
    if (error)
        return error;

    struct stat status;
    if (!gateway_slot->has_joined && stat(membership->key, &status) == 0 &&
        status.st_mode & S_IROTH)
        snprintf(gateway_slot->remark, sizeof gateway_slot->remark,
                 "any user can read the key %.700s, and run anything on the cluster with it",
                 membership->key);

    enter(self)->is_confirmed = true;
    return broker_open(&sealer.last.incarnation, gateway_slot->has_joined);
}

bool peer_is_node(const struct peer *peer)
{
    return peer == self || peer->heartbeat->phase != HEARTBEAT__PHASE__JOINING;
}

bool peer_is_near(const struct peer *peer)
{
    return peer == self ||
           (connection &&
            now_ns - peer->heard_ns < NEAR_BEATS * peer->heartbeat->interval_ns + NEAR_SLACK_NS);
}

bool peer_takes_work(const struct peer *peer)
{
    return peer == self || peer->heartbeat->phase == HEARTBEAT__PHASE__OPEN;
}

bool peer_is_open(const struct peer *peer)
{
    return peer == self || (peer_takes_work(peer) && peer_is_near(peer) &&
                            self->heartbeat->phase != HEARTBEAT__PHASE__JOINING);
}

bool peer_is_welcome(const struct peer *peer)
{
    return peer == self || control->phase == POOL_OPEN;
}

bool peer_is_congested(const struct peer *peer)
{
    return buffer_size(&peer->line.out) > CONGESTED_SIZE;
}

bool peers_have_undelivered(void)
{
    FOR_EACH_PEER(peer)
        if (buffer_size(&peer->line.out) > 0)
            return true;
    return false;
}

unsigned char *peer_write(struct peer *peer, const Message *message, size_t body_size)
{
    peer->written_ns = now_ns;
    return stream_write(&peer->line, message, body_size);
}

// ---- Giving up ----------------------------------------------------------------------------------

static const char has_left[] = "has left";

// `reason` follows the node's name.
static void part_with(struct peer *peer, const char *reason)
{
    if (peer->is_confirmed && peer_is_node(peer)) {
        gateway_log("node \"%s\" %s", peer->heartbeat->node, reason);
        gateway_slot->nodes_lost += reason != has_left;
    }

    if (peer->is_confirmed)
        messages_part_with(peer, reason);
    peer->is_confirmed = false;
    peer->written_ns = 0;
    stream_free(&peer->line);
}

static void forget(struct peer *peer, const char *reason)
{
    part_with(peer, reason);
    list_remove(&peer->in_peers);
    heartbeat__free_unpacked(peer->heartbeat, NULL);
    free(peer->cap_rooms);
    free(peer);
    peer_count--;
}

// A pool has one gateway at a time, and a name one pool.
static bool is_superseded(const struct peer *peer)
{
    FOR_EACH_PEER(other)
        if (other != peer && other != self && other->heard_ns > peer->heard_ns &&
            strcmp(other->heartbeat->node, peer->heartbeat->node) == 0 &&
            (other->heartbeat->founded_ns == peer->heartbeat->founded_ns ||
             (peer_is_node(other) && !peer_is_near(peer))))
            return true;
    return false;
}

static const char *reason_to_forget(const struct peer *peer)
{
    int64_t interval_ns = peer->heartbeat ? peer->heartbeat->interval_ns : 0;
    int64_t timeout_ns = MAX(membership->node_timeout_ns, (NEAR_BEATS + 1) * interval_ns);

    if (!connection)
        return now_ns - disconnected_ns > membership->broker_timeout_ns ? "was lost with the broker"
                                                                        : NULL;
    if (now_ns - peer->heard_ns > timeout_ns)
        return "was lost: it fell silent";
    if (peer->line.stalled_since_ns && now_ns - peer->line.stalled_since_ns > timeout_ns)
        return "was lost: it does not hear this one";
    if (peer->heartbeat && peer->is_confirmed && now_ns - peer->heard_ns > interval_ns &&
        is_superseded(peer))
        return "was lost; a new node has its name";
    return NULL;
}

// Silence while there was no broker says nothing of the peers.
static void follow_connection(void)
{
    unsigned present = broker_connection();
    if (present == connection)
        return;

    if (connection) {
        gateway_log("lost the broker");
        gateway_slot->broker_losses++;
    }
    if (present && disconnected_ns)
        gateway_log("connected to a broker again");

    if (connection)
        disconnected_ns = now_ns;
    connection = present;
    gateway_slot->is_connected = present != 0;
    FOR_EACH(struct peer, peer, &peers, in_peers) {
        peer->heard_ns =
            MAX(peer->heard_ns, now_ns - NEAR_BEATS * membership->heartbeat_ns - NEAR_SLACK_NS);
        stream_restart(&peer->line);
    }
}

void peers_expire(void)
{
    follow_connection();
    FOR_EACH_SAFELY(struct peer, peer, &peers, in_peers) {
        const char *reason = peer == self ? NULL : reason_to_forget(peer);
        if (reason)
            forget(peer, reason);
    }
}

// ---- Receiving ----------------------------------------------------------------------------------

static void complain(_Atomic uint64_t *counter, int64_t *next_ns)
{
    ++*counter;
    if (now_ns < *next_ns)
        return;

    *next_ns = now_ns + COMPLAINT_INTERVAL_NS;
    gateway_log("dropped a message (%lu such so far): %s", (unsigned long)*counter, error_detail());
}

static void reject(void)
{
    static int64_t next_ns;
    complain(&gateway_slot->messages_rejected, &next_ns);
}

static struct peer *find(const struct incarnation *incarnation)
{
    FOR_EACH(struct peer, peer, &peers, in_peers)
        if (peer != self && memcmp(&peer->incarnation, incarnation, sizeof *incarnation) == 0)
            return peer;
    return NULL;
}

static void hear(struct peer *peer, Heartbeat *heartbeat)
{
    bool was_node = peer->is_confirmed && peer->heartbeat && peer_is_node(peer);
    heartbeat__free_unpacked(peer->heartbeat, NULL);
    peer->heartbeat = heartbeat;
    if (!peer->is_confirmed)
        return;

    if (!was_node && peer != self && peer_is_node(peer))
        gateway_log("node \"%s\" is here", heartbeat->node);
    heartbeat_hear(peer);
}

static void take_direct(struct peer *peer, const Packet *packet)
{
    if (packet->session != peer->their_session)
        part_with(peer, "was lost: it gave this one up");
    peer->their_session = packet->session;

    bool is_fresh = packet->your_session == peer->session && peer->heartbeat;
    peer->owes_greeting |= packet->wants_reply || !is_fresh;
    if (!is_fresh)
        return;

    if (!peer->is_confirmed) {
        Heartbeat *heartbeat = peer->heartbeat;
        peer->heartbeat = NULL;
        peer->is_confirmed = true;
        hear(peer, heartbeat);
    }

    if (!stream_accept(&peer->line, packet, now_ns) ||
        !stream_read(&peer->line, messages_deliver, peer)) {
        error_describe("it is sealed with our key, but makes no sense");
        reject();
        forget(peer, "was lost: its messages make no sense");
    }
}

static void take(struct peer *peer, Packet *packet, uint64_t counter, bool is_direct)
{
    if (packet->heartbeat && packet->heartbeat->phase == HEARTBEAT__PHASE__LEFT) {
        forget(peer, has_left);
        return;
    }

    peer->counters[is_direct] = counter;
    peer->heard_ns = now_ns;
    if (packet->heartbeat && counter > peer->heartbeat_counter) {
        peer->heartbeat_counter = counter;
        hear(peer, packet->heartbeat);
        packet->heartbeat = NULL;
    }

    if (is_direct)
        take_direct(peer, packet);
    else
        peer->owes_greeting |= !peer->is_confirmed;
}

static Packet *unwrap(bool is_direct, const unsigned char *message, size_t size,
                      struct stamp *stamp)
{
    static struct buffer scratch;
    unsigned char *bytes = buffer_extend(&scratch, size);
    ptrdiff_t packet_size =
        seal_unwrap(&sealer, broker_subject(is_direct ? &sealer.last.incarnation : NULL).text,
                    message, size, bytes, stamp);
    Packet *packet = packet_size < 0 ? NULL : packet__unpack(NULL, packet_size, bytes);
    buffer_consume(&scratch, size);

    if (packet && (!packet->heartbeat || heartbeat_is_sound(packet->heartbeat)))
        return packet;
    if (packet_size >= 0)
        error_describe("it is sealed with our key, but makes no sense");
    packet__free_unpacked(packet, NULL);
    return NULL;
}

// The broker never echoes a message, so one of this gateway's own has been recorded.
static bool is_replay(const struct peer *peer, const struct stamp *stamp, bool is_direct)
{
    if (peer)
        return stamp->counter <= peer->counters[is_direct];
    return memcmp(&stamp->incarnation, &sealer.last.incarnation, sizeof stamp->incarnation) == 0;
}

void peers_receive(bool is_direct, const unsigned char *message, size_t size)
{
    struct stamp stamp;
    Packet *packet = unwrap(is_direct, message, size, &stamp);
    if (!packet) {
        reject();
        return;
    }

    struct peer *peer = find(&stamp.incarnation);
    if (is_replay(peer, &stamp, is_direct)) {
        static int64_t next_ns;
        error_describe("it is a replay");
        complain(&gateway_slot->messages_replayed, &next_ns);
    } else if (peer || peer_count < NODES_MAX) {
        peer = peer ?: enter(gateway_allocate(sizeof *peer));
        peer->incarnation = stamp.incarnation;
        take(peer, packet, stamp.counter, is_direct);
    } else {
        error_describe("it is from a new node, and the limit is %d", NODES_MAX);
        reject();
    }
    packet__free_unpacked(packet, NULL);
}

void peers_read_own_messages(void)
{
    stream_loop_back(&self->line);
    stream_read(&self->line, messages_deliver, self);
}

// ---- Sending ------------------------------------------------------------------------------------

static void publish(const struct incarnation *recipient, const Packet *packet)
{
    static struct buffer scratch;
    struct subject subject = broker_subject(recipient);
    size_t size = packet__get_packed_size(packet);
    unsigned char *message = buffer_extend(&scratch, size + SEAL_OVERHEAD);

    packet__pack(packet, message + SEAL_HEADER_SIZE);
    broker_publish(subject.text, message, seal_wrap(&sealer, subject.text, message, size));
    buffer_consume(&scratch, size + SEAL_OVERHEAD);
}

void peers_beat(Heartbeat *heartbeat)
{
    hear(self, heartbeat);

    // A socket that is slow, but moving, must still carry these.
    Packet packet = PACKET__INIT;
    packet.heartbeat = heartbeat;
    if (connection)
        publish(NULL, &packet);
}

static void transmit(struct peer *peer, size_t size_max)
{
    Packet packet = PACKET__INIT;
    packet.session = peer->session;
    packet.your_session = peer->their_session;

    if (peer->owes_greeting) {
        Packet greeting = packet;
        greeting.heartbeat = self->heartbeat;
        greeting.wants_reply = !peer->is_confirmed;
        publish(&peer->incarnation, &greeting);
        peer->owes_greeting = false;
    }

    // A peer that has given us up, and does not hear us, would otherwise seem to be busy for ever.
    if (peer->written_ns &&
        now_ns - peer->written_ns > membership->node_timeout_ns / KEEPALIVES_PER_TIMEOUT)
        SEND(peer, NOTHING);

    gateway_slot->messages_resent += stream_resend_if_due(&peer->line, now_ns);
    while (stream_fill(&peer->line, &packet, size_max, now_ns))
        publish(&peer->incarnation, &packet);
    gateway_wake_by(stream_due_ns(&peer->line));
}

void peers_transmit(void)
{
    if (buffer_size(&self->line.out) > 0)
        gateway_wake_by(now_ns);
    if (!broker_is_ready())
        return;

    size_t size_max =
        MIN(MAX(broker_size_max(), 2 * PACKET_OVERHEAD) - PACKET_OVERHEAD, DATA_SIZE_MAX);
    FOR_EACH(struct peer, peer, &peers, in_peers)
        if (peer != self)
            transmit(peer, size_max);
}
