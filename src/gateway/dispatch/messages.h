// Hands what comes from a peer, and the news of its loss, to the modules that it concerns.
#pragma once

#include "gateway/membership/peers.h"

// A message about something that has meanwhile gone is ignored.
typedef void message_handler(struct peer *peer, const Message *message, struct body body);

void messages_deliver(void *peer, const Message *message, struct body body);

// Afterwards nothing refers to the peer. `reason` follows its name.
void messages_part_with(struct peer *peer, const char *reason);

// A message whose body this pool has no room for yet. It has no text and no terms.
struct kept_message {
    Message message;
    struct body body;
    int64_t since_ns;
};

// To be freed with free().
struct kept_message *message_keep(const Message *message, struct body body);
