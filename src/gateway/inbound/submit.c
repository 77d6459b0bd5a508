#include "gateway/inbound/submit.h"

#include <unistd.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "client/queue.h"
#include "shm/channel.h"
#include "shm/envelope.h"

static channel_id unalerted;

int submit_open_queue(const struct inbound_terms *terms, const int streams[3], weir_queue **handle)
{
    struct request request = terms->request;
    struct fds fds = {1, {terms->runtime_env}};
    for (int i = 0; streams && i < 3; i++)
        fds.at[fds.count++] = streams[i];

    uint64_t id;
    return gateway_ask_as_client(&request, &fds, &id) ?: queue_adopt(gateway_client(), id, handle);
}

void submit_alert_workers(void)
{
    if (unalerted)
        channel_alert(segment, unalerted);
    unalerted = 0;
}

static int submit_to(weir_queue *handle, const struct arrival *arrival,
                     struct submission *submission)
{
    weir_task id;
    int error =
        inbound_values_reserve(arrival->values, handle, arrival->envelope, arrival->tag, &id);
    if (error)
        return error;

    task_set_retries(task_at(segment, id), MIN(arrival->offer->retries, RETRIES_MAX));
    error = weir_commit(gateway_client(), id, arrival->envelope.size);
    if (error) {
        weir_release(gateway_client(), id);
        return error;
    }

    FAULT_POINT(inbound_submitted);
    if (unalerted != handle->channel)
        submit_alert_workers();
    unalerted = submission->channel = handle->channel;
    submission->id = id;
    return 0;
}

int submit_task(const struct inbound_terms *terms, weir_queue *handle,
                const struct arrival *arrival, struct submission *submission)
{
    // A worker that found it garbled would have the gateway cut off.
    struct contents contents;
    if (!envelope_read(arrival->envelope.data, arrival->envelope.size, &contents))
        return error_set(WEIR_EINVAL, "the task came garbled");

    submission->deadline_ns = contents.deadline_ns;
    if (handle)
        return submit_to(handle, arrival, submission);

    int ends[3];
    struct bytes input = {contents.input, contents.input_size};
    submission->pipes = pipes_open(arrival->peer, arrival->offer->task, terms->stdio, input, ends);
    int error = ends[STDIN_FILENO] < 0 || ends[STDOUT_FILENO] < 0 || ends[STDERR_FILENO] < 0
                    ? error_system("cannot make the command's streams")
                    : submit_open_queue(terms, ends, &handle);
    file_close(&ends[STDOUT_FILENO]);
    file_close(&ends[STDERR_FILENO]);

    error = error ?: submit_to(handle, arrival, submission);
    weir_queue_close(handle);
    return error;
}

uint64_t submit_close_pipes(struct submission *submission)
{
    uint64_t stdin_read = submission->pipes ? pipes_close(submission->pipes) : 0;
    submission->pipes = NULL;
    return stdin_read;
}
