// Which of this pool's values and large results each node has. One is sent with the first task that
// needs it there, and is dropped when it is freed here, or has not been needed for a while.
#pragma once

#include "gateway/membership/peers.h"

// Sends the output of the finished task `id`, unless the peer has it.
void outbound_values_send(const struct peer *peer, weir_task id);

void outbound_values_step(void);
void outbound_values_on_lost(const struct peer *peer);
