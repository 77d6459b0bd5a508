#include "workers/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

int capture_open(struct capture *capture, struct call *call)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system("cannot create a pipe");

    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *capture = (struct capture){.call = call, .pipe = ends[0], .folder = -1, .log = -1};
    if (call->queue->terms.detached)
        capture->folder = open(call->worker->segment.books->folder, O_PATH | O_CLOEXEC);
    return ends[1];
}

static void append_to_log(struct capture *capture, const char *data, size_t size)
{
    weir_task id = capture->call->public.task;
    bool full = capture->size >= capture->call->worker->segment.books->log_size;
    if (full) {
        file_close(&capture->log);
        renameat(capture->folder, folder_task_log(id, false).text, capture->folder,
                 folder_task_log(id, true).text);
    }

    // An earlier attempt may have begun the log.
    if (capture->log < 0) {
        capture->log = openat(capture->folder, folder_task_log(id, false).text,
                              O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        capture->size = MAX(lseek(capture->log, 0, SEEK_END), 0);
    }

    // A full disk loses output, but does not stop the command.
    if (file_write(capture->log, data, size))
        capture->size += size;
}

static void append_to_result(struct capture *capture, const char *data, size_t size)
{
    char *output = weir_output(&capture->call->public, capture->size + size);
    if (!output) {
        capture->overflowed = true;
        file_close(&capture->pipe);
        return;
    }

    memcpy(output + capture->size, data, size);
    capture->size += size;
}

bool capture_read(struct capture *capture)
{
    char data[64 * KIB];
    ssize_t size = capture->pipe >= 0 ? read(capture->pipe, data, sizeof data) : 0;

    if (size > 0 && capture->call->queue->terms.detached)
        append_to_log(capture, data, size);
    else if (size > 0)
        append_to_result(capture, data, size);
    else if (size == 0 || errno != EAGAIN)
        file_close(&capture->pipe);
    return size > 0;
}

void capture_close(struct capture *capture)
{
    while (capture_read(capture))
        continue;

    file_close(&capture->pipe);
    file_close(&capture->log);
    file_close(&capture->folder);
}
