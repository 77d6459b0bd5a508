#include "gateway/transport/broker.h"

#include <nats/nats.h>
#include <sodium.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "gateway/core/loop.h"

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
static const char *subjects[SUBJECTS];
static natsConnection *connection; // NULL while the next is being made
static struct job dialling;
static natsConnection *dialled; // by that job
static natsSubscription *subscriptions[SUBJECTS];
static int unread_counts[SUBJECTS];
static bool is_congested;

// A closing connection's last callbacks must not be taken for the next one's.
static unsigned serial = 1;
static struct interest interests[4];
static struct interest *interest = &interests[1];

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

// Without the place in libnats's source that it begins with.
static const char *last_error(natsStatus status)
{
    const char *text = nats_GetLastError(NULL) ?: "";
    const char *place_end = *text == '(' ? strstr(text, "): ") : NULL;
    if (place_end)
        return place_end + strlen("): ");
    return *text ? text : natsStatus_GetText(status);
}

static natsStatus dial(void)
{
    natsOptions_SetEventLoop(options, interest, on_attach, on_read_wish, on_write_wish, on_detach);
    return natsConnection_Connect(&dialled, options);
}

static void keep_dialling(struct job *job)
{
    (void)job;
    while (dial() != NATS_OK)
        nats_Sleep(RECONNECT_MS + randombytes_uniform(RECONNECT_MS));
    nats_ReleaseThreadMemory();
}

// If that fails, the connection counts as lost.
static void subscribe(struct job *job)
{
    (void)job;
    connection = dialled;
    for (int i = 0; i < SUBJECTS; i++)
        if (natsConnection_SubscribeSync(&subscriptions[i], connection, subjects[i]) != NATS_OK)
            on_detach(interest);
    loop_wake_by(now_ns);
}

static void redial(void)
{
    for (int i = 0; i < SUBJECTS; i++) {
        natsSubscription_Destroy(subscriptions[i]);
        subscriptions[i] = NULL;
        unread_counts[i] = 0;
    }
    natsConnection_Destroy(connection);
    connection = NULL;

    interest = &interests[++serial % COUNT_OF(interests)];
    on_detach(interest);
    loop_start_job(&dialling, keep_dialling, subscribe);
}

int broker_open(const char *own_subject, const char *common_subject, bool keeps_trying)
{
    subjects[DIRECT] = own_subject;
    subjects[ALL] = common_subject;
    natsStatus status = natsOptions_Create(&options) ?: set_options();
    if (!status && !keeps_trying)
        status = dial();
    loop_read_clock();

    // The URL may hold a password.
    const char *host = strrchr(membership->join, '@');
    if (status)
        return error_set(WEIR_ESYSTEM, "no connection to the broker at %.200s: %s",
                         host ? host + 1 : membership->join, last_error(status));

    if (keeps_trying)
        redial();
    else
        subscribe(NULL);
    return 0;
}

unsigned broker_connection(void)
{
    if (connection && !interest->reads)
        redial();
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

void broker_read(bool is_readable, void (*deliver)(bool is_direct, struct bytes datagram))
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

        struct bytes datagram = {(const unsigned char *)natsMsg_GetData(message),
                                 natsMsg_GetDataLength(message)};
        size += datagram.size;
        deliver(subject == DIRECT, datagram);
        discard(message);
    }

    if (has_unread())
        loop_wake_by(now_ns);
}

bool broker_is_ready(void)
{
    return connection && !is_congested;
}

size_t broker_size_max(void)
{
    return connection ? natsConnection_GetMaxPayload(connection) : 0;
}

int broker_publish(const char *subject, const unsigned char *datagram, size_t size)
{
    natsStatus status = natsConnection_Publish(connection, subject, datagram, (int)size);
    return status ? error_set(WEIR_ESYSTEM, "%s", last_error(status)) : 0;
}

void broker_flush(void)
{
    if (connection && interest->reads && interest->writes)
        natsConnection_ProcessWriteEvent(connection);

    // Whatever was held back can go now.
    bool writes = connection && interest->writes;
    if ((is_congested && !writes) || (connection && !interest->reads))
        loop_wake_by(now_ns);
    is_congested = writes;
}
