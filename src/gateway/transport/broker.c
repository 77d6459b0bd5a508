#include "gateway/transport/broker.h"

#include <errno.h>
#include <nats/nats.h>
#include <pthread.h>
#include <sodium.h>

#include "base/error.h"
#include "base/text.h"
#include "gateway/core/gateway.h"
#include "shm/doorbell.h"

enum {
    URLS_MAX = 64,
    CONNECT_MS = 2000,
    RECONNECT_MS = 100,
    PING_MS = 2000,
    READ_SIZE = 256 * 1024,
    ROUND_SIZE = 8 * 1024,
};

enum { DIRECT, ALL, SUBJECTS }; // for this gateway alone, and for all

// What libnats wants of the loop for one connection. Its threads write these too.
struct interest {
    atomic_int socket;
    atomic_bool reads;
    atomic_bool writes;
};

static natsOptions *options;
static struct incarnation incarnation;
static natsConnection *connection; // NULL while the next is being made
static natsConnection *_Atomic next_connection;
static natsSubscription *subscriptions[SUBJECTS];
static int unread_counts[SUBJECTS];
static bool is_congested;

// A closing connection's last callbacks must not be taken for the next one's.
static unsigned serial;
static struct interest interests[4];
static struct interest *interest;

static natsStatus on_attach(void **data, void *loop, natsConnection *attached, natsSock socket)
{
    (void)attached;
    struct interest *own = *data = loop;
    own->socket = socket;
    own->reads = true;
    return NATS_OK;
}

static natsStatus on_read_wish(void *data, bool wanted)
{
    ((struct interest *)data)->reads = wanted;
    return NATS_OK;
}

// A ping from libnats's timer waits for the loop's next round, which is never far off.
static natsStatus on_write_wish(void *data, bool wanted)
{
    ((struct interest *)data)->writes = wanted;
    return NATS_OK;
}

static natsStatus on_detach(void *data)
{
    return on_write_wish(data, false) ?: on_read_wish(data, false);
}

static void on_error(natsConnection *from, natsSubscription *subscription, natsStatus status,
                     void *unused)
{
    (void)subscription, (void)unused;
    const char *text = NULL;
    natsConnection_GetLastError(from, &text);
    gateway_log("the broker: %s", text && *text ? text : natsStatus_GetText(status));
}

static natsStatus set_servers(void)
{
    char copy[sizeof membership->join];
    const char *urls[URLS_MAX];
    int count = 0;
    text_copy(copy, sizeof copy, membership->join);
    for (char *rest = copy; rest && count < URLS_MAX;)
        urls[count++] = strsep(&rest, ",");
    return natsOptions_SetServers(options, urls, count);
}

static natsStatus set_security(void)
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

static natsStatus set_options(void)
{
    natsOptions_SetName(options, "weir-gateway");
    natsOptions_SetTimeout(options, CONNECT_MS);
    natsOptions_SetAllowReconnect(options, false);
    natsOptions_SetPingInterval(options, PING_MS);
    natsOptions_SetIOBufSize(options, READ_SIZE);
    natsOptions_SetNoEcho(options, true);
    natsOptions_SetSendAsap(options, true);
    natsOptions_SetErrorHandler(options, on_error, NULL);

    return set_servers() ?: set_security();
}

struct subject broker_subject(const struct incarnation *incarnation)
{
    struct subject subject;
    char *end = stpcpy(stpcpy(stpcpy(subject.text, "weir."), membership->cluster), ".all");
    if (incarnation)
        sodium_bin2hex(end - strlen("all"), 2 * sizeof *incarnation + 1, incarnation->bytes,
                       sizeof *incarnation);
    return subject;
}

// Without the place in libnats's source that it begins with.
static const char *last_error(natsStatus status)
{
    const char *text = nats_GetLastError(NULL) ?: "";
    const char *place_end = *text == '(' ? strstr(text, "): ") : NULL;
    if (place_end)
        return place_end + strlen("): ");
    return *text ? text : natsStatus_GetText(status);
}

static natsStatus dial(natsConnection **result)
{
    natsOptions_SetEventLoop(options, interest, on_attach, on_read_wish, on_write_wish, on_detach);
    return natsConnection_Connect(result, options);
}

static void *keep_dialling(void *unused)
{
    natsConnection *made;
    while (dial(&made) != NATS_OK)
        nats_Sleep(RECONNECT_MS + randombytes_uniform(RECONNECT_MS));

    next_connection = made;
    doorbell_ring(segment, DOORBELL_GATEWAY);
    nats_ReleaseThreadMemory();
    return unused;
}

static void next_interest(void)
{
    interest = &interests[++serial % COUNT_OF(interests)];
    on_detach(interest);
}

static void replace_connection(void)
{
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        natsSubscription_Destroy(subscriptions[i]);
        subscriptions[i] = NULL;
        unread_counts[i] = 0;
    }
    natsConnection_Destroy(connection);
    connection = NULL;
    next_interest();

    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, keep_dialling, NULL))) {
        error_describe_errno("cannot start a thread");
        gateway_fail();
    }
    pthread_detach(thread);
}

int broker_open(const struct incarnation *own, bool patient)
{
    incarnation = *own;
    next_interest();
    natsConnection *made = NULL;
    natsStatus status = natsOptions_Create(&options) ?: set_options();
    if (!status && !patient)
        status = dial(&made);

    // The URL may hold a password.
    const char *host = strrchr(membership->join, '@');
    if (status)
        return error_set(WEIR_ESYSTEM, "no connection to the broker at %.200s: %s",
                         host ? host + 1 : membership->join, last_error(status));

    next_connection = made;
    if (!made)
        replace_connection();
    return 0;
}

static natsStatus subscribe(void)
{
    natsStatus status = natsConnection_SubscribeSync(&subscriptions[DIRECT], connection,
                                                     broker_subject(&incarnation).text);
    if (status)
        return status;
    return natsConnection_SubscribeSync(&subscriptions[ALL], connection, broker_subject(NULL).text);
}

unsigned broker_connection(void)
{
    if (connection && !interest->reads)
        replace_connection();

    if (!connection) {
        connection = atomic_exchange(&next_connection, NULL);
        if (connection && subscribe() != NATS_OK)
            replace_connection();
    }
    return connection ? serial : 0;
}

struct pollfd broker_events(void)
{
    return (struct pollfd){.fd = connection && interest->reads ? interest->socket : -1,
                           .events = POLLIN | (interest->writes ? POLLOUT : 0)};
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
    return unread_counts[DIRECT] > 0 || unread_counts[ALL] > 0;
}

void broker_read(bool is_readable,
                 void (*deliver)(bool is_direct, const unsigned char *message, size_t size))
{
    if (is_readable && connection && !has_unread()) {
        natsConnection_ProcessReadEvent(connection);
        for (size_t i = 0; i < COUNT_OF(subscriptions); i++)
            natsSubscription_GetPending(subscriptions[i], &unread_counts[i], NULL);
    }

    for (size_t size = 0; has_unread() && size < ROUND_SIZE;) {
        natsMsg *message;
        int subject = unread_counts[DIRECT] > 0 ? DIRECT : ALL;
        unread_counts[subject]--;
        if (natsSubscription_NextMsg(&message, subscriptions[subject], 0) != NATS_OK)
            continue;

        size += natsMsg_GetDataLength(message);
        deliver(subject == DIRECT, (const unsigned char *)natsMsg_GetData(message),
                natsMsg_GetDataLength(message));
        discard(message);
    }

    if (has_unread())
        gateway_wake_by(now_ns);
}

bool broker_is_ready(void)
{
    return connection && !is_congested;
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
    if (connection && interest->reads && interest->writes)
        natsConnection_ProcessWriteEvent(connection);

    // Whatever was held back can go now.
    bool writes = connection && interest->writes;
    if ((is_congested && !writes) || (connection && !interest->reads))
        gateway_wake_by(now_ns);
    is_congested = writes;
}
