// A session ties a reliable stream to one meeting of two gateways. Each side picks a random token,
// and a packet counts only if it names the recipient's, which no recording of an earlier time
// could. Counters that must rise turn away replays from within the session.
//
// To give the other side up is to forget its session. Whatever it sends under the old token is then
// dropped, so a superseded attempt has no result; and when it sees the new one, it gives up in
// turn.
#pragma once

#include "gateway/transport/stream.h"

// A packet is this, little-endian, and then a slice's data.
struct __attribute__((packed)) packet_header {
    uint64_t token;
    uint64_t your_token; // as far as the sender knows
    uint64_t received;
    uint64_t offset;
    uint8_t wants_reply;
};

// Starts zeroed but for its token, which is not 0.
struct session {
    uint64_t token;
    uint64_t their_token;
    bool is_open; // a packet has named our token since theirs last changed
    bool owes_greeting;
    uint64_t counters[2]; // the highest seen: of broadcasts, and of packets
    struct stream stream;
};

// Notes that a broadcast or a packet has come. False if it is a replay, and must be dropped.
bool session_admit(struct session *session, bool is_packet, uint64_t counter);

// Whether the packet shows that the other side has given this one up. To accept it is then to lose
// all that the stream holds, and to begin again.
bool session_is_ended_by(const struct session *session, struct bytes packet);

enum session_news { SESSION_AS_BEFORE, SESSION_OPENED, SESSION_GARBLED };
enum session_news session_accept(struct session *session, struct bytes packet, int64_t now_ns);

// Sends all that is due, with at most `size_max` of data in each packet.
void session_transmit(struct session *session, size_t size_max, int64_t now_ns,
                      void (*send)(void *context, struct bytes header, struct bytes data),
                      void *context);
