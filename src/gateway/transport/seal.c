#include "gateway/transport/seal.h"

#include <assert.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

enum { KEY_SIZE = crypto_aead_xchacha20poly1305_ietf_KEYBYTES, CONTEXT_SIZE = 256 };

static_assert(sizeof(struct stamp) == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES &&
                  SEAL_HEADER_SIZE == 1 + sizeof(struct stamp) &&
                  sizeof((struct sealer){0}.key) == KEY_SIZE,
              "the stamp is the nonce");

int seal_make_key(const char *path)
{
    if (sodium_init() < 0)
        return error_set(WEIR_ESYSTEM, "libsodium cannot start");

    unsigned char key[KEY_SIZE];
    char text[2 * KEY_SIZE + 1];
    crypto_aead_xchacha20poly1305_ietf_keygen(key);
    sodium_bin2hex(text, sizeof text, key, sizeof key)[2 * KEY_SIZE] = '\n';

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system("cannot create %s", path);

    int error = file_write(fd, text, sizeof text) && fsync(fd) == 0
                    ? 0
                    : error_system("cannot write %s", path);
    close(fd);
    if (error)
        unlink(path);
    return error;
}

int seal_open(struct sealer *sealer, const char *key_path)
{
    char text[4 * KEY_SIZE];
    if (sodium_init() < 0)
        return error_set(WEIR_ESYSTEM, "libsodium cannot start");
    if (!file_read_text(key_path, text, sizeof text))
        return error_system("cannot read the key %s", key_path);

    size_t size;
    const char *digits = text_trim(text);
    if (sodium_hex2bin(sealer->key, KEY_SIZE, digits, strlen(digits), NULL, &size, NULL) < 0 ||
        size != KEY_SIZE)
        return error_set(
            WEIR_EINVAL,
            "%s is not a key, which is %d hexadecimal digits; make one with: weir keygen FILE",
            key_path, 2 * KEY_SIZE);

    randombytes_buf(&sealer->last.incarnation, sizeof sealer->last.incarnation);
    sealer->last.counter = 0;
    return 0;
}

// What is authenticated and not sent. Returns its size.
static size_t write_context(unsigned char context[CONTEXT_SIZE], int version, const char *subject)
{
    snprintf((char *)context, CONTEXT_SIZE, "%c%s", version, subject);
    return strlen((char *)context);
}

size_t seal_wrap(struct sealer *sealer, const char *subject, unsigned char *datagram, size_t size)
{
    sealer->last.counter++;
    datagram[0] = SEAL_VERSION;
    memcpy(datagram + 1, &sealer->last, sizeof sealer->last);

    unsigned char context[CONTEXT_SIZE];
    unsigned char *content = datagram + SEAL_HEADER_SIZE;
    crypto_aead_xchacha20poly1305_ietf_encrypt(content, NULL, content, size, context,
                                               write_context(context, SEAL_VERSION, subject), NULL,
                                               datagram + 1, sealer->key);
    return size + SEAL_OVERHEAD;
}

ptrdiff_t seal_unwrap(const struct sealer *sealer, const char *subject,
                      const unsigned char *datagram, size_t size, unsigned char *content,
                      struct stamp *stamp)
{
    if (size < SEAL_OVERHEAD)
        return error_set(WEIR_EINVAL, "it is too short to be Weir's");

    unsigned char context[CONTEXT_SIZE];
    if (crypto_aead_xchacha20poly1305_ietf_decrypt(
            content, NULL, NULL, datagram + SEAL_HEADER_SIZE, size - SEAL_HEADER_SIZE, context,
            write_context(context, datagram[0], subject), datagram + 1, sealer->key) < 0)
        return error_set(WEIR_EINVAL, "it was sealed with another key, or has been tampered with");
    if (datagram[0] != SEAL_VERSION)
        return error_set(WEIR_EVERSION,
                         "its protocol has version %d (%s), and this node's has version %d; all "
                         "nodes need the same",
                         datagram[0], datagram[0] == 1 ? "Weir 0.1.0" : "a later Weir",
                         SEAL_VERSION);

    memcpy(stamp, datagram + 1, sizeof *stamp);
    return (ptrdiff_t)(size - SEAL_OVERHEAD);
}
