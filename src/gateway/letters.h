// Hands what comes from a peer, and the news of its loss, to the modules that it concerns.
#pragma once

#include "gateway/peers.h"

// A letter about something that has meanwhile gone is ignored.
typedef void letter_handler(struct peer *peer, const Letter *letter, struct body body);

void letters_deliver(void *peer, const Letter *letter, struct body body);

// Afterwards nothing refers to the peer. `reason` follows its name.
void letters_part_with(struct peer *peer, const char *reason);

// A letter whose body this pool has no room for yet. It has no text and no terms.
struct kept_letter {
    Letter letter;
    struct body body;
    int64_t since_ns;
};

// To be freed with free().
struct kept_letter *letter_keep(const Letter *letter, struct body body);
