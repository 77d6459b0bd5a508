// Sealed datagrams through the broker, to one gateway or to all. Those that cannot be sent, and
// those that come and are dropped, are logged, but not so often as to fill the log.
#pragma once

#include "gateway/core/buffer.h"
#include "gateway/transport/seal.h"

// Reads the key, and connects.
int datagram_open(void);

const struct incarnation *datagram_own_incarnation(void);

// The most content that one should have.
size_t datagram_size_max(void);

// With no recipient it goes to all. Its content is the two parts together.
void datagram_send(const struct incarnation *recipient, struct bytes head, struct bytes rest);

// Returns the content, which is valid until the next call. Its data is NULL if it was rejected.
struct bytes datagram_unseal(bool is_direct, struct bytes datagram, struct stamp *stamp);

// Each counts one that is dropped. For the first, the error's detail says why.
void datagram_reject(void);
void datagram_reject_replay(void);
