// Two ends of a reliable stream, with a seeded broker between them that drops, repeats and
// reorders.
#include "gateway/transport/stream.h"
#include "tests/support/support.h"

enum { MESSAGES = 3000, HELD_MAX = 64, DATA_MAX = 50000 };

static unsigned seed = 1;

static size_t body_size(uint64_t number)
{
    return number % 500 == 499 ? 3000000 : number * 7919 % 3000;
}

static void check_message(void *count, const Message *message, struct body body)
{
    assert_int_equal(message->number, (*(uint64_t *)count)++);
    assert_int_equal(body.size, body_size(message->number));
    for (size_t i = 0; i < body.size; i += 97)
        assert_int_equal(body.bytes[i], (unsigned char)message->number);
}

// Each packet is kept, and may be delivered now, later, again or never.
static void carry(struct reliable_stream *from, struct reliable_stream *to, Packet *held[HELD_MAX],
                  int64_t now_ns)
{
    static unsigned char bytes[DATA_MAX + 64];
    stream_resend_if_due(from, now_ns);
    for (Packet packet = PACKET__INIT; stream_fill(from, &packet, DATA_MAX, now_ns);) {
        Packet **place = &held[rand_r(&seed) % HELD_MAX];
        packet__free_unpacked(*place, NULL);
        *place = packet__unpack(NULL, packet__pack(&packet, bytes), bytes);

        const Packet *delivered = rand_r(&seed) % 8 ? *place : held[rand_r(&seed) % HELD_MAX];
        assert_true(!delivered || stream_accept(to, delivered, now_ns));
    }
}

TEST(stream_delivers_each_message_once_and_in_order)
{
    struct reliable_stream ends[2] = {0};
    Packet *held[2][HELD_MAX] = {0};
    uint64_t written = 0;
    uint64_t read[2] = {0};

    for (int64_t now_ns = 1;
         read[0] < MESSAGES || read[1] < MESSAGES || buffer_size(&ends[0].out) > 0;
         now_ns += 10 * MILLISECOND_NS) {
        assert_true(now_ns < 3600 * SECOND_NS);
        for (int side = 0; side < 2; side++) {
            Message message = MESSAGE__INIT;
            message.number = written;
            if (written < MESSAGES)
                memset(stream_write(&ends[side], &message, body_size(written)),
                       (unsigned char)written, body_size(written));
            carry(&ends[side], &ends[!side], held[side], now_ns);
            assert_true(stream_read(&ends[!side], check_message, &read[side]));
        }
        written++;
    }

    for (int side = 0; side < 2; side++) {
        stream_free(&ends[side]);
        for (int i = 0; i < HELD_MAX; i++)
            packet__free_unpacked(held[side][i], NULL);
    }
}
