// Both ends of the transport, with a seeded network between them that loses, delays, reorders and
// repeats sealed datagrams. TRANSPORT_SEED=N runs that seed alone.
#include "gateway/transport/seal.h"
#include "gateway/transport/session.h"
#include "tests/support/support.h"

#define STEP_NS (5 * MILLISECOND_NS)

enum { SEEDS = 12, FRAMES = 400, UNDER_WAY_MAX = 256, HEAD_SIZE = sizeof(uint64_t) };

struct datagram {
    unsigned char *bytes; // NULL if the place is free
    size_t size;
    bool is_packet;
    int64_t arrives_ns;
};

struct end {
    struct sealer sealer;
    struct session session;
    struct datagram inbox[UNDER_WAY_MAX];
    uint64_t written; // in this session
    uint64_t read;
    struct end *other;
};

static unsigned first_seed;
static unsigned seed;
static int64_t now_ns;
static struct {
    unsigned loss, repeats; // in a hundred
    int64_t delay_ns;
    size_t size_max;
} network;

#define CHECK(condition) \
    if (!(condition))    \
    fail_msg("with TRANSPORT_SEED=%u: %s", first_seed, #condition)

static unsigned roll(unsigned sides)
{
    return rand_r(&seed) % sides;
}

static size_t body_size(uint64_t number)
{
    return number == FRAMES / 2 ? 1500000 : number * 7919 % 3000;
}

static void post(struct end *from, bool is_packet, struct bytes header, struct bytes data)
{
    static unsigned char bytes[SEAL_OVERHEAD + sizeof(struct packet_header) + 64 * KIB];
    CHECK(data.size <= network.size_max);
    memcpy(mempcpy(bytes + SEAL_HEADER_SIZE, header.data, header.size), data.data ?: header.data,
           data.size);
    size_t size = seal_wrap(&from->sealer, "subject", bytes, header.size + data.size);

    int copies = roll(100) < network.loss ? 0 : 1 + (roll(100) < network.repeats);
    for (struct datagram *place = from->other->inbox;
         copies > 0 && place < from->other->inbox + UNDER_WAY_MAX; place++) {
        if (place->bytes)
            continue;
        int64_t delay_ns = roll(32) ? 0 : roll(network.delay_ns);
        *place = (struct datagram){memcpy(malloc(size), bytes, size), size, is_packet,
                                   now_ns + delay_ns};
        copies--;
    }
}

static void send_packet(void *end, struct bytes header, struct bytes data)
{
    post(end, true, header, data);
}

// A frame names the session that it was written in, so one of an earlier session would show.
static void write_frame(struct end *end)
{
    size_t size = body_size(end->written);
    unsigned char *head = stream_write(&end->session.stream, end->written, HEAD_SIZE, size);
    uint64_t name = end->session.token ^ end->session.their_token;
    memset(mempcpy(head, &name, HEAD_SIZE), (unsigned char)end->written++, size);
}

static bool check_frame(void *context, const struct frame *frame)
{
    struct end *end = context;
    uint64_t name = end->session.token ^ end->session.their_token;
    CHECK(frame->kind == end->read++ && frame->body.size == body_size(frame->kind));
    CHECK(frame->head.size == HEAD_SIZE && memcmp(frame->head.data, &name, HEAD_SIZE) == 0);
    for (size_t i = 0; i < frame->body.size; i += 97)
        CHECK(frame->body.data[i] == (unsigned char)frame->kind);
    return true;
}

static void take(struct end *end, const struct datagram *datagram)
{
    static unsigned char content[SEAL_OVERHEAD + sizeof(struct packet_header) + 64 * KIB];
    struct stamp stamp;
    ptrdiff_t size =
        seal_unwrap(&end->sealer, "subject", datagram->bytes, datagram->size, content, &stamp);
    CHECK(size >= 0);
    if (!session_admit(&end->session, datagram->is_packet, stamp.counter) || !datagram->is_packet)
        return;

    enum session_news news = session_accept(&end->session, (struct bytes){content, size}, now_ns);
    if (news == SESSION_OPENED)
        end->written = end->read = 0;
    CHECK(news != SESSION_GARBLED && stream_read(&end->session.stream, check_frame, end));
}

static void step(struct end *end)
{
    for (struct datagram *datagram = end->inbox; datagram < end->inbox + UNDER_WAY_MAX;
         datagram++) {
        if (datagram->bytes && now_ns >= datagram->arrives_ns) {
            take(end, datagram);
            free(datagram->bytes);
            datagram->bytes = NULL;
        }
    }

    for (unsigned count = roll(8); count > 0 && end->session.is_open && end->written < FRAMES;
         count--)
        write_frame(end);
    if (roll(20) == 0)
        post(end, false, (struct bytes){(const unsigned char *)"", 0}, (struct bytes){0});
    stream_resend_if_due(&end->session.stream, now_ns);
    session_transmit(&end->session, network.size_max, now_ns, send_packet, end);
}

// As if it had given the other end up.
static void forget(struct end *end)
{
    stream_free(&end->session.stream);
    end->session = (struct session){.token = 1 + roll(INT_MAX)};
    end->written = end->read = 0;
}

static bool is_finished(const struct end *end)
{
    return end->read == FRAMES && end->session.their_token == end->other->session.token &&
           buffer_size(&end->session.stream.out) == 0;
}

static void run(unsigned given_seed, int partings)
{
    first_seed = seed = given_seed;
    network.loss = roll(15);
    network.repeats = roll(30);
    network.delay_ns = 1 + roll(500) * MILLISECOND_NS;
    network.size_max = 16 * KIB + roll(48 * KIB);

    static struct end ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = (struct end){.sealer.last.incarnation = {{i}}, .other = &ends[!i]};
        forget(&ends[i]);
    }

    for (now_ns = 1; !is_finished(&ends[0]) || !is_finished(&ends[1]); now_ns += STEP_NS) {
        CHECK(now_ns < 3600 * SECOND_NS);
        step(&ends[0]);
        step(&ends[1]);
        if (partings > 0 && ends[0].read > roll(FRAMES)) {
            forget(&ends[roll(2)]);
            partings--;
        }
    }

    for (int i = 0; i < 2; i++) {
        forget(&ends[i]);
        for (int place = 0; place < UNDER_WAY_MAX; place++)
            free(ends[i].inbox[place].bytes);
    }
}

static void run_all_seeds(int partings)
{
    const char *only = getenv("TRANSPORT_SEED");
    for (unsigned i = 1; i <= (only ? 1 : SEEDS); i++)
        run(only ? strtoul(only, NULL, 10) : i, partings);
}

TEST(transport_delivers_each_frame_once_and_in_order)
{
    run_all_seeds(0);
}

TEST(transport_delivers_nothing_of_a_session_that_has_been_given_up)
{
    run_all_seeds(3);
}
