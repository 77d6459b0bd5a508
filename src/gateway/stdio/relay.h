// One end of one of a command's streams, between a descriptor and a peer. A source sends only as
// much as the sink has asked for, and the sink asks for more as it gets rid of what it has. So a
// slow reader slows the command, as a pipe would, and holds up nothing else.
//
//     UNATTACHED ──▶ OPEN ──▶ ENDING (a sink, to which no more will come) ──▶ CLOSED
#pragma once

#include "gateway/core/map.h"
#include "gateway/membership/peers.h"

struct relay {
    struct watch watch;
    struct map_entry entry;
    enum { RELAY_UNATTACHED, RELAY_OPEN, RELAY_ENDING, RELAY_CLOSED } state;
    const struct peer *peer; // NULL once there is no more to say to it
    uint64_t task;
    int number; // that the command knows it by
    bool is_source;
    int fd; // a pipe or a socket
    void (*attach)(struct relay *relay);

    uint64_t credit;       // a source's
    struct buffer pending; // a sink's
    uint64_t written;
};

// `attach` may be NULL. It is called when the other end first has a use for this one.
void relay_open(struct relay *relay, const struct peer *peer, uint64_t task, int number,
                bool is_source, void (*attach)(struct relay *relay));

// Takes the descriptor over, and makes it non-blocking.
void relay_attach(struct relay *relay, int fd);

// For the sink of a stdin. Those of the other two need not ask for their first data.
void relay_ask_for_data(const struct relay *relay);

// For a source whose writers are gone: sends what is left, whatever the credit.
void relay_drain(struct relay *relay);

// For a sink whose task is over. It closes once its reader has taken it all, or has gone.
void relay_end(struct relay *relay);

void relay_close(struct relay *relay);

void relay_on_data(const struct peer *peer, const StdioData *data, struct bytes body);
void relay_on_credit(const struct peer *peer, const StdioCredit *credit);
void relay_on_close(const struct peer *peer, const StdioClose *close);
