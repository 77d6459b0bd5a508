// Every message is sealed with the cluster's key (XChaCha20-Poly1305):
//
//     version (1 byte) | incarnation (16) | counter (8) | the packet, encrypted | tag (16)
//
// A incarnation is random, and names one run of one gateway. With the counter, which goes up with
// each message, it is the nonce. The version and the NATS subject are authenticated too, so a
// message means nothing on another subject or in another cluster. peers.c turns replays away.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SEAL_VERSION = 1, SEAL_HEADER_SIZE = 25, SEAL_OVERHEAD = SEAL_HEADER_SIZE + 16 };

struct incarnation {
    unsigned char bytes[16];
};

struct stamp {
    struct incarnation incarnation;
    uint64_t counter;
};

struct sealer {
    unsigned char key[32];
    struct stamp last;
};

// Writes a new key to a file that must not exist, and that only its owner can read.
int seal_make_key(const char *path);

// Reads the key, and begins a incarnation.
int seal_open(struct sealer *sealer, const char *key_path);

// The packet lies SEAL_HEADER_SIZE into `message`, which has room for SEAL_OVERHEAD more than it.
// Returns the size of the message.
size_t seal_wrap(struct sealer *sealer, const char *subject, unsigned char *message, size_t size);

// `packet` needs room for `size` bytes. Returns the packet's size, or WEIR_EINVAL.
ptrdiff_t seal_unwrap(const struct sealer *sealer, const char *subject,
                      const unsigned char *message, size_t size, unsigned char *packet,
                      struct stamp *stamp);
