#include "gateway/transport/session.h"

bool session_admit(struct session *session, bool is_packet, uint64_t counter)
{
    if (counter <= session->counters[is_packet])
        return false;

    // Each broadcast prompts another greeting, until one has been answered.
    session->counters[is_packet] = counter;
    session->owes_greeting |= !is_packet && !session->is_open;
    return true;
}

bool session_is_ended_by(const struct session *session, struct bytes packet)
{
    const struct packet_header *header = (const void *)packet.data;
    return session->is_open && packet.size >= sizeof *header &&
           header->token != session->their_token;
}

enum session_news session_accept(struct session *session, struct bytes packet, int64_t now_ns)
{
    const struct packet_header *header = (const void *)packet.data;
    if (packet.size < sizeof *header)
        return SESSION_GARBLED;
    if (session_is_ended_by(session, packet)) {
        session->is_open = false;
        stream_free(&session->stream);
    }

    bool is_fresh = header->your_token == session->token;
    session->their_token = header->token;
    session->owes_greeting |= header->wants_reply || !is_fresh;
    if (!is_fresh)
        return SESSION_AS_BEFORE;

    struct bytes data = {packet.data + sizeof *header, packet.size - sizeof *header};
    struct slice slice = {header->received, header->offset, data};
    enum session_news news = session->is_open ? SESSION_AS_BEFORE : SESSION_OPENED;
    session->is_open = true;
    return stream_accept(&session->stream, &slice, now_ns) ? news : SESSION_GARBLED;
}

void session_transmit(struct session *session, size_t size_max, int64_t now_ns,
                      void (*send)(void *context, struct bytes header, struct bytes data),
                      void *context)
{
    struct slice slice = {0};
    while (stream_cut(&session->stream, &slice, size_max, now_ns) || session->owes_greeting) {
        struct packet_header header = {session->token, session->their_token, slice.received,
                                       slice.offset, !session->is_open};
        session->owes_greeting = false;
        send(context, (struct bytes){(const unsigned char *)&header, sizeof header}, slice.data);
    }
}
