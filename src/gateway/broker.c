#include "gateway/broker.h"

#include <nats/nats.h>
#include <sodium.h>

#include "base/error.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "shm/doorbell.h"

enum {
    URLS_MAX = 64,
    CONNECT_MS = 2000,
    RECONNECT_MS = 100,
    PING_MS = 2000,
    READ_SIZE = 256 * 1024,
    ROUND_SIZE = 8 * 1024,
};

static natsConnection *connection;
static natsSubscription *subscriptions[2]; // for this gateway, and for all
static int unread_counts[2];
static bool is_congested;

// libnats's threads write these too.
static atomic_int socket_fd = -1;
static atomic_uint attachments;
static atomic_bool reads;
static atomic_bool writes;

static natsStatus on_attach(void **data, void *loop, natsConnection *attached, natsSock socket)
{
    (void)loop, (void)attached;
    *data = &socket_fd;
    socket_fd = socket;
    attachments++;
    reads = true;
    doorbell_ring(segment, DOOR_GATEWAY);
    return NATS_OK;
}

static natsStatus on_read_wish(void *data, bool wanted)
{
    (void)data;
    reads = wanted;
    return NATS_OK;
}

// A ping from libnats's timer waits for the loop's next round, which is never far off.
static natsStatus on_write_wish(void *data, bool wanted)
{
    (void)data;
    writes = wanted;
    return NATS_OK;
}

static natsStatus on_detach(void *data)
{
    writes = false;
    return on_read_wish(data, false);
}

static void on_error(natsConnection *from, natsSubscription *subscription, natsStatus status,
                     void *unused)
{
    (void)subscription, (void)unused;
    const char *text = NULL;
    natsConnection_GetLastError(from, &text);
    gateway_log("the broker: %s", text && *text ? text : natsStatus_GetText(status));
}

// Given this, natsConnection_Connect() goes on trying in the background.
static void on_late_connection(natsConnection *from, void *unused)
{
    (void)from, (void)unused;
}

static natsStatus set_servers(natsOptions *options)
{
    char copy[sizeof membership->join];
    const char *urls[URLS_MAX];
    int count = 0;
    text_copy(copy, sizeof copy, membership->join);
    for (char *rest = copy; rest && count < URLS_MAX;)
        urls[count++] = strsep(&rest, ",");
    return natsOptions_SetServers(options, urls, count);
}

static natsStatus set_security(natsOptions *options)
{
    const struct membership *own = membership;
    natsStatus status = NATS_OK;
    if (*own->tls_ca || *own->tls_cert || strcasestr(own->join, "tls://"))
        status = natsOptions_SetSecure(options, true);
    if (!status && *own->tls_ca)
        status = natsOptions_LoadCATrustedCertificates(options, own->tls_ca);
    if (!status && *own->tls_cert)
        status = natsOptions_LoadCertificatesChain(options, own->tls_cert, own->tls_key);
    if (!status && *own->credentials)
        status = natsOptions_SetUserCredentialsFromFiles(options, own->credentials, NULL);
    return status;
}

static natsStatus set_options(natsOptions *options, bool patient)
{
    natsOptions_SetName(options, "weir-gateway");
    natsOptions_SetTimeout(options, CONNECT_MS);
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, RECONNECT_MS);
    natsOptions_SetRetryOnFailedConnect(options, patient, on_late_connection, NULL);
    natsOptions_SetPingInterval(options, PING_MS);
    natsOptions_SetIOBufSize(options, READ_SIZE);
    natsOptions_SetNoEcho(options, true);
    natsOptions_SetSendAsap(options, true);
    natsOptions_SetErrorHandler(options, on_error, NULL);
    natsOptions_SetEventLoop(options, &socket_fd, on_attach, on_read_wish, on_write_wish,
                             on_detach);
    return set_servers(options) ?: set_security(options);
}

struct subject broker_subject(const struct life *life)
{
    struct subject subject;
    char *end = stpcpy(stpcpy(stpcpy(subject.text, "weir."), membership->cluster), ".all");
    if (life)
        sodium_bin2hex(end - strlen("all"), 2 * sizeof *life + 1, life->bytes, sizeof *life);
    return subject;
}

// Without the place in libnats's source that it begins with.
static const char *last_error(natsStatus status)
{
    const char *text = nats_GetLastError(NULL) ?: "";
    const char *place_end = *text == '(' ? strstr(text, "): ") : NULL;
    return place_end ? place_end + strlen("): ") : *text ? text : natsStatus_GetText(status);
}

int broker_open(const struct life *own, bool patient)
{
    natsOptions *options = NULL;
    natsStatus status = natsOptions_Create(&options) ?: set_options(options, patient) ?: natsConnection_Connect(&connection, options);
    if (status == NATS_OK || status == NATS_NOT_YET_CONNECTED)
        status =
            natsConnection_SubscribeSync(&subscriptions[0], connection, broker_subject(own).text)
                ?: natsConnection_SubscribeSync(&subscriptions[1], connection,
                                                broker_subject(NULL).text);

    // The URL may hold a password.
    const char *host = strrchr(membership->join, '@');
    int error = status ? error_set(WEIR_ESYSTEM, "no connection to the broker at %.200s: %s",
                                   host ? host + 1 : membership->join, last_error(status))
                       : 0;
    natsOptions_Destroy(options);
    return error;
}

unsigned broker_connection(void)
{
    // It gives up only if the broker keeps refusing our credentials. Another gateway will try anew.
    if (!reads && natsConnection_IsClosed(connection)) {
        error_describe("the broker has closed the connection for good");
        gateway_fail();
    }
    return reads ? attachments : 0;
}

struct pollfd broker_events(void)
{
    return (struct pollfd){.fd = reads ? socket_fd : -1, .events = POLLIN | (writes ? POLLOUT : 0)};
}

// libnats frees messages on a thread that it has to wake, so they go to it a batch at a time.
static void discard(natsMsg *message)
{
    static natsMsg *spent[64];
    static size_t count;

    spent[count++] = message;
    if (count == COUNT_OF(spent))
        while (count > 0)
            natsMsg_Destroy(spent[--count]);
}

static bool has_unread(void)
{
    return unread_counts[0] > 0 || unread_counts[1] > 0;
}

void broker_read(bool is_readable,
                 void (*deliver)(bool is_direct, const unsigned char *message, size_t size))
{
    if (is_readable && !has_unread()) {
        natsConnection_ProcessReadEvent(connection);
        for (size_t i = 0; i < COUNT_OF(subscriptions); i++)
            natsSubscription_GetPending(subscriptions[i], &unread_counts[i], NULL);
    }

    for (size_t size = 0; has_unread() && size < ROUND_SIZE;) {
        natsMsg *message;
        bool is_direct = unread_counts[0] > 0;
        unread_counts[!is_direct]--;
        if (natsSubscription_NextMsg(&message, subscriptions[!is_direct], 0) != NATS_OK)
            continue;

        size += natsMsg_GetDataLength(message);
        deliver(is_direct, (const unsigned char *)natsMsg_GetData(message),
                natsMsg_GetDataLength(message));
        discard(message);
    }

    if (has_unread())
        gateway_wake_by(now_ns);
}

bool broker_is_ready(void)
{
    return reads && !is_congested;
}

size_t broker_size_max(void)
{
    return natsConnection_GetMaxPayload(connection);
}

void broker_publish(const char *subject, const unsigned char *message, size_t size)
{
    natsConnection_Publish(connection, subject, message, (int)size);
}

void broker_flush(void)
{
    if (reads && writes)
        natsConnection_ProcessWriteEvent(connection);

    // Whatever was held back can go now.
    if (is_congested && !writes)
        gateway_wake_by(now_ns);
    is_congested = writes;
}
