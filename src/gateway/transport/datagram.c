#include "gateway/transport/datagram.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "gateway/core/loop.h"
#include "gateway/transport/broker.h"

#define CONTENT_SIZE_MAX (128 * KIB)
#define COMPLAINT_INTERVAL_NS (10 * SECOND_NS)

enum { CONTENT_SIZE_MIN = 64 };

static struct sealer sealer;
static struct subject {
    char text[128];
} own_subject, common_subject;

static struct subject subject_of(const struct incarnation *recipient)
{
    struct subject subject;
    char *end = stpcpy(stpcpy(stpcpy(subject.text, "weir."), membership->cluster), ".all");
    if (recipient)
        sodium_bin2hex(end - strlen("all"), 2 * sizeof *recipient + 1, recipient->bytes,
                       sizeof *recipient);
    return subject;
}

int datagram_open(void)
{
    int error = seal_open(&sealer, membership->key);
    if (error)
        return error;

    struct stat status;
    if (stat(membership->key, &status) == 0 && status.st_mode & S_IROTH)
        gateway_warn("any user can read the key %.700s, and run anything on the cluster with it",
                     membership->key);

    own_subject = subject_of(&sealer.last.incarnation);
    common_subject = subject_of(NULL);
    return broker_open(own_subject.text, common_subject.text, gateway_slot()->has_joined);
}

const struct incarnation *datagram_own_incarnation(void)
{
    return &sealer.last.incarnation;
}

size_t datagram_size_max(void)
{
    return MIN(MAX(broker_size_max(), SEAL_OVERHEAD + CONTENT_SIZE_MIN) - SEAL_OVERHEAD,
               CONTENT_SIZE_MAX);
}

static void complain(const char *what, uint64_t count, int64_t *next_ns)
{
    if (now_ns < *next_ns)
        return;

    *next_ns = now_ns + COMPLAINT_INTERVAL_NS;
    gateway_log("%s a message (%" PRIu64 " such so far): %s", what, count, error_detail());
}

void datagram_reject(void)
{
    static int64_t next_ns;
    complain("dropped", ++gateway_slot()->messages_rejected, &next_ns);
}

void datagram_reject_replay(void)
{
    static int64_t next_ns;
    error_describe("it is a replay");
    complain("dropped", ++gateway_slot()->messages_replayed, &next_ns);
}

void datagram_send(const struct incarnation *recipient, struct bytes head, struct bytes rest)
{
    static unsigned char datagram[SEAL_OVERHEAD + CONTENT_SIZE_MAX];
    static uint64_t failures;
    static int64_t next_ns;

    memcpy(datagram + SEAL_HEADER_SIZE, head.data, head.size);
    if (rest.size > 0)
        memcpy(datagram + SEAL_HEADER_SIZE + head.size, rest.data, rest.size);

    struct subject subject = subject_of(recipient);
    size_t size = seal_wrap(&sealer, subject.text, datagram, head.size + rest.size);
    if (broker_publish(subject.text, datagram, size) < 0)
        complain("cannot publish", ++failures, &next_ns);
}

struct bytes datagram_unseal(bool is_direct, struct bytes datagram, struct stamp *stamp)
{
    static struct buffer scratch;
    buffer_consume(&scratch, buffer_size(&scratch));
    unsigned char *content = buffer_extend(&scratch, datagram.size);
    ptrdiff_t size = seal_unwrap(&sealer, is_direct ? own_subject.text : common_subject.text,
                                 datagram.data, datagram.size, content, stamp);
    if (size >= 0)
        return (struct bytes){content, size};

    datagram_reject();
    if (size == WEIR_EVERSION)
        gateway_warn("cluster \"%s\" has a node that this one cannot work with: %s",
                     membership->cluster, error_detail());
    else
        gateway_warn("cluster \"%s\" has nodes whose messages do not open with %.700s; is it the "
                     "same key?",
                     membership->cluster, membership->key);
    return (struct bytes){0};
}
