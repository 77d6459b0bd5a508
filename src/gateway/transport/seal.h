// Every datagram is sealed with the cluster's key (XChaCha20-Poly1305):
//
//     version (1 byte) | incarnation (16) | counter (8) | the content, encrypted | tag (16)
//
// An incarnation is random, and names one run of one gateway. With the counter, which goes up with
// each datagram, it is the nonce. The version and the NATS subject are authenticated too, so a
// datagram means nothing on another subject or in another cluster. This much is the same in every
// version, so that a gateway can tell one of another version from one with another key.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SEAL_VERSION = 2, SEAL_HEADER_SIZE = 25, SEAL_OVERHEAD = SEAL_HEADER_SIZE + 16 };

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

// Reads the key, and begins an incarnation.
int seal_open(struct sealer *sealer, const char *key_path);

// The content lies SEAL_HEADER_SIZE into `datagram`, which has room for SEAL_OVERHEAD more than it.
// Returns the size of the datagram.
size_t seal_wrap(struct sealer *sealer, const char *subject, unsigned char *datagram, size_t size);

// `content` needs room for `size` bytes. Returns the content's size; or WEIR_EVERSION if it has our
// key and another version; or WEIR_EINVAL.
ptrdiff_t seal_unwrap(const struct sealer *sealer, const char *subject,
                      const unsigned char *datagram, size_t size, unsigned char *content,
                      struct stamp *stamp);
