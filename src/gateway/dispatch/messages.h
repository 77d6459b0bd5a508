// Hands what comes from a peer, and the news of its loss, to the modules that it concerns. A
// message about something that has meanwhile gone is ignored.
#pragma once

#include "gateway/membership/peers.h"

extern const struct peer_handlers message_handlers;
