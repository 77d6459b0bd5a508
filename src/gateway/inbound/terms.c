#include "gateway/inbound/terms.h"

#include "base/error.h"
#include "base/text.h"

int terms_read_work(const Work *work, struct request *request)
{
    if (!work)
        return error_set(WEIR_EINVAL, "it came with no terms");

    struct channel_options *options = &request->channel_options;
    options->priority = work->priority;
    options->depth = work->depth;
    options->preemptible = work->preemptible;
    options->pin = work->pin;
    options->placement.is_inbound = true;
    text_copy(options->placement.selector, LABELS_SIZE, work->selector);
    text_copy(request->name, sizeof request->name, work->class_name);
    text_copy(request->needs, sizeof request->needs, work->needs);

    request->version = LAYOUT_VERSION;
    return wire_check_request(request, sizeof *request);
}

int terms_read_route(const OpenRoute *open, struct request *request)
{
    request->kind = REQUEST_OPEN_QUEUE;
    request->terms = (struct queue_terms){
        .timeout_ns = open->timeout_ns,
        .tasks_per_worker = open->tasks_per_worker,
        .is_command = open->is_command,
        .is_inbound = true,
        .captures_stderr = open->captures_stderr,
        .rank = open->rank,
        .group_size = open->group_size,
        .group_min = open->group_min,
    };
    text_copy(request->terms.function, FUNCTION_NAME_SIZE, open->function);

    if (open->actor) {
        request->channel_options = (struct channel_options){
            .actor = true, .only_joins = open->actor->exists, .restarts = open->actor->restarts};
        text_copy(request->channel_options.actor_name, CLASS_NAME_SIZE, open->actor->name);
    }
    return terms_read_work(open->work, request);
}
