#include "gateway/outbound/terms.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "gateway/core/gateway.h"
#include "gateway/core/host_check.h"

// Decodes a runtime environment that has travelled as bytes, and digests its library if it has one.
// The caller frees the runtime environment, even if this fails.
static int read_runtime_env(ProtobufCBinaryData bytes, struct runtime_env *runtime_env,
                            struct digest *digest)
{
    char *copy = gateway_allocate(bytes.len + 1);
    if (bytes.len > 0)
        memcpy(copy, bytes.data, bytes.len);

    int error = runtime_env_decode(copy, bytes.len, runtime_env);
    if (error || !runtime_env->library)
        return error;
    return host_digest_library(runtime_env->library, digest);
}

// ---- At the origin ------------------------------------------------------------------------------

// Exact, where resources_format() is for people.
static void write_needs(const struct amounts *amounts, char needs[NEEDS_TEXT_SIZE])
{
    size_t length = 0;
    for (int i = RESOURCE_CPU; i < RESOURCES_MAX && length < NEEDS_TEXT_SIZE; i++)
        if (i == RESOURCE_CPU || amounts->of[i] > 0)
            length += snprintf(needs + length, NEEDS_TEXT_SIZE - length, "%s=%s,",
                               control->resource_names[i], units_amount(amounts->of[i]).text);
}

Terms terms_of(const struct outbound_channel *outbound_channel, const struct amounts *amounts,
               char needs[NEEDS_TEXT_SIZE])
{
    const struct channel_key *key = &outbound_channel->key;
    write_needs(amounts, needs);

    Terms terms = TERMS__INIT;
    terms.class_name = (char *)outbound_channel->class_name;
    terms.needs = needs;
    terms.priority = key->priority;
    terms.preemptible = key->preemptible;
    terms.selector =
        key->placement.strategy == STRATEGY_PREFER ? "" : (char *)key->placement.selector;
    terms.depth = key->as.work.depth;
    return terms;
}

static Terms__Streams streams_of(const struct queue_terms *terms, const struct fds *streams)
{
    if (streams->count < 3)
        return terms->is_command && terms->detached ? TERMS__STREAMS__LOGGED : TERMS__STREAMS__NONE;
    return file_is_same(streams->at[1], streams->at[2]) ? TERMS__STREAMS__MERGED
                                                        : TERMS__STREAMS__SEPARATE;
}

static void add_queue(Terms *terms, const struct route *route)
{
    const struct queue_terms *own = &route->terms;
    terms->function = (char *)own->function;
    terms->is_command = own->is_command;
    terms->captures_stderr = own->captures_stderr;
    terms->timeout_ns = own->timeout_ns;
    terms->tasks_per_worker = own->tasks_per_worker;
    terms->streams = route->streams;
    terms->inbound_bundle = route->inbound_bundle;
    terms->rank = own->rank;
    terms->group_size = own->group_size;
    terms->group_min = own->group_min;
}

// On its host the actor has a name that no other can have.
static void add_actor(Terms *terms, const struct route *route, char name[CLASS_NAME_SIZE])
{
    const struct actor_entry *actor =
        &control->actors.at[channel_actor(&route->outbound_channel->key)];
    if (route->outbound_channel->key.kind == CHANNEL_PROXY)
        text_copy(name, CLASS_NAME_SIZE, actor->name);
    else
        snprintf(name, CLASS_NAME_SIZE, "guest %" PRIx64 "-%" PRIx64, self->session,
                 route->queue ? route->outbound_channel->hold->number : route->number);

    terms->actor_name = name;
    terms->joins = route->queue || route->outbound_channel->key.kind == CHANNEL_PROXY;
    terms->restarts = MAX(actor->restarts - actor->deaths, 0);
    terms->retries = route->terms.retries;
    terms->retry_failures = route->terms.retry_failures;
}

static int send_open(struct route *route, ProtobufCBinaryData bytes)
{
    char needs[NEEDS_TEXT_SIZE];
    char actor_name[CLASS_NAME_SIZE];
    Terms terms = terms_of(route->outbound_channel, &route->outbound_channel->key.needs, needs);
    add_queue(&terms, route);
    if (channel_actor(&route->outbound_channel->key))
        add_actor(&terms, route, actor_name);

    struct runtime_env runtime_env = {0};
    struct digest digest = {0};
    int error = terms.joins ? 0 : read_runtime_env(bytes, &runtime_env, &digest);
    if (!error && runtime_env.library &&
        strcmp(runtime_env.fingerprint ?: "", digest.fingerprint.text) != 0)
        error = error_set(WEIR_ESTALE, "the library %s has changed since the queue was opened",
                          runtime_env.library);
    route->lack = error ? LACKS_OTHER : 0;
    route->fails_here = error || (!terms.joins && host_check_place(&runtime_env, &(int){0}) < 0);
    runtime_env_free(&runtime_env);

    terms.runtime_env = bytes;
    terms.library_digest = (ProtobufCBinaryData){sizeof digest.bytes, digest.bytes};
    if (!error)
        SEND(route->peer, OPEN, .number = route->number, .terms = &terms);
    return error;
}

int terms_send(struct route *route, queue_id model)
{
    const struct queue_entry *entry = &control->queues.at[model];
    route->queue_serial = entry->serial;
    route->terms = entry->terms;

    // The runtime environment comes last.
    struct fds fds;
    int error =
        gateway_ask(&(struct request){.kind = REQUEST_DESCRIBE, .subject = model}, NULL, &fds);
    if (error)
        return error;

    size_t size = 0;
    char *bytes = file_load(fds.at[fds.count - 1], RUNTIME_ENV_SIZE_MAX, &size);
    route->streams = streams_of(&route->terms, &fds);
    fds_close(&fds);

    bool is_same = entry->live && entry->serial == route->queue_serial &&
                   entry->channel == route->outbound_channel->channel;
    error = bytes && is_same ? send_open(route, (ProtobufCBinaryData){size, (uint8_t *)bytes})
                             : error_set(WEIR_ENOENT, "the queue has been closed");
    free(bytes);
    return error;
}

// ---- At the target ------------------------------------------------------------------------------

int terms_read(const Terms *terms, struct request *request)
{
    if (!terms)
        return error_set(WEIR_EINVAL, "it came with no terms");

    request->terms = (struct queue_terms){
        .timeout_ns = terms->timeout_ns,
        .retries = terms->retries,
        .tasks_per_worker = terms->tasks_per_worker,
        .retry_failures = terms->retry_failures,
        .is_command = terms->is_command,
        .is_inbound = true,
        .captures_stderr = terms->captures_stderr,
        .rank = terms->rank,
        .group_size = terms->group_size,
        .group_min = terms->group_min,
    };
    request->channel_options = (struct channel_options){
        .priority = terms->priority,
        .restarts = terms->restarts,
        .depth = terms->depth,
        .preemptible = terms->preemptible,
        .actor = *terms->actor_name != '\0',
        .only_joins = terms->joins,
        .placement.is_inbound = true,
    };
    text_copy(request->terms.function, FUNCTION_NAME_SIZE, terms->function);
    text_copy(request->channel_options.actor_name, CLASS_NAME_SIZE, terms->actor_name);
    text_copy(request->channel_options.placement.selector, LABELS_SIZE, terms->selector);
    text_copy(request->name, sizeof request->name, terms->class_name);
    text_copy(request->needs, sizeof request->needs, terms->needs);

    // The scheduler would cut the gateway off for a bad one.
    request->version = LAYOUT_VERSION;
    return wire_check_request(request, sizeof *request);
}

int terms_admit(const Terms *terms, int *code)
{
    *code = LACKS_OTHER;
    if (terms->joins)
        return runtime_env_seal(&(struct runtime_env){0});

    struct runtime_env runtime_env = {0};
    struct digest digest = {0};
    int error = read_runtime_env(terms->runtime_env, &runtime_env, &digest);
    if (!error && runtime_env.library &&
        (terms->library_digest.len != sizeof digest.bytes ||
         memcmp(terms->library_digest.data, digest.bytes, sizeof digest.bytes) != 0))
        error = error_set(WEIR_ENOENT, "its library %s has another content", runtime_env.library);

    runtime_env.fingerprint = runtime_env.library ? digest.fingerprint.text : NULL;
    if (!error)
        error = host_check_place(&runtime_env, code);
    int fd = error ?: runtime_env_seal(&runtime_env);
    runtime_env_free(&runtime_env);
    return fd;
}
