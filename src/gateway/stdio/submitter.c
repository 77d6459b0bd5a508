// The submitter's descriptors may block, and cannot be made not to without changing them for the
// submitter too. So each that is in use has a thread, which copies between it and a socket.
#include "gateway/stdio/submitter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/folder.h"
#include "gateway/stdio/relay.h"

struct stream {
    struct relay relay;
    int user;
    int socket; // the thread's end; -1 until it is needed
    bool has_thread;
    pthread_t thread;
    atomic_int write_error;
    char data[32 * KIB];
};

struct streams {
    struct stream at[3];
    off_t input_offset; // or -1
    struct task_log log;
};

static bool await(int fd, short events)
{
    return errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) > 0;
}

static bool write_all(struct stream *stream, int to, ssize_t size)
{
    for (ssize_t done = 0, step; done < size; done += MAX(step, 0)) {
        step = write(to, stream->data + done, size - done);
        if (step < 0 && !await(to, POLLOUT)) {
            stream->write_error = errno == EPIPE ? 0 : errno;
            return false;
        }
    }
    return true;
}

static void *pump(void *context)
{
    struct stream *stream = context;
    int from = stream->relay.stream == STDIN_FILENO ? stream->user : stream->socket;
    int to = stream->relay.stream == STDIN_FILENO ? stream->socket : stream->user;

    for (ssize_t size = 1; size != 0;) {
        size = read(from, stream->data, sizeof stream->data);
        if (size < 0 ? !await(from, POLLIN) : !write_all(stream, to, size))
            break;
    }

    shutdown(stream->socket, SHUT_RDWR);
    return NULL;
}

// With no thread to be had, it is as if the submitter had closed the stream.
static void start(struct stream *stream)
{
    int ends[2];
    if (stream->socket >= 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;

    stream->socket = ends[1];
    relay_attach(&stream->relay, ends[0]);
    stream->has_thread = pthread_create(&stream->thread, NULL, pump, stream) == 0;
    if (!stream->has_thread)
        shutdown(stream->socket, SHUT_RDWR);
}

static void stop(struct stream *stream)
{
    if (stream->has_thread) {
        pthread_cancel(stream->thread);
        pthread_join(stream->thread, NULL);
    }
    stream->has_thread = false;
    relay_close(&stream->relay);
}

int streams_open(const struct route *route, uint64_t outbound_task, weir_task id,
                 struct streams **result)
{
    bool is_logged = route->streams == TERMS__STREAMS__LOGGED;
    struct fds fds = {0, {-1, -1, -1, -1}};
    struct request request = {.kind = REQUEST_DESCRIBE, .subject = route->queue};
    int error = is_logged ? 0 : gateway_ask(&request, NULL, &fds);
    if (error)
        return error;

    // The runtime environment comes last.
    if (fds.count > 0)
        file_close(&fds.at[--fds.count]);

    struct streams *streams = *result = gateway_allocate(sizeof *streams);
    for (int i = 0; i < 3; i++) {
        struct stream *stream = &streams->at[i];
        stream->relay = relay_make(route->peer, outbound_task, i,
                                   i ? MESSAGE__KIND__WRITTEN : MESSAGE__KIND__INPUT);
        stream->user = i < fds.count ? fds.at[i] : -1;
        stream->socket = -1;
    }
    streams->input_offset = -1;
    streams->log = (struct task_log){is_logged ? open(control->folder, O_PATH | O_CLOEXEC) : -1, id,
                                     control->log_size, .fd = -1};
    return 0;
}

void streams_on_message(struct streams *streams, const Message *message, struct body body)
{
    bool is_input = message->kind == MESSAGE__KIND__WANTED;
    int output = message->stream == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
    struct stream *stream = &streams->at[is_input ? STDIN_FILENO : output];

    if (stream->user < 0 && body.size > 0) {
        folder_append(&streams->log, body.bytes, body.size);
        SEND(stream->relay.peer, WRITTEN, .number = message->number, .stream = message->stream,
             .size = body.size);
    } else if (stream->user >= 0) {
        if (is_input && stream->socket < 0)
            streams->input_offset = lseek(stream->user, 0, SEEK_CUR);
        start(stream);
        relay_on_message(&stream->relay, message, body);
    }
}

void streams_end(struct streams *streams, uint64_t read_size)
{
    stop(&streams->at[STDIN_FILENO]);
    if (streams->input_offset >= 0)
        lseek(streams->at[STDIN_FILENO].user, streams->input_offset + (off_t)read_size, SEEK_SET);

    relay_end(&streams->at[STDOUT_FILENO].relay);
    relay_end(&streams->at[STDERR_FILENO].relay);
}

bool streams_are_written(const struct streams *streams)
{
    return streams->at[STDOUT_FILENO].relay.fd < 0 && streams->at[STDERR_FILENO].relay.fd < 0;
}

int streams_write_error(const struct streams *streams)
{
    return streams->at[STDOUT_FILENO].write_error;
}

void streams_close(struct streams *streams)
{
    if (!streams)
        return;

    for (struct stream *stream = streams->at; stream < streams->at + 3; stream++) {
        stop(stream);
        file_close(&stream->socket);
        file_close(&stream->user);
    }
    file_close(&streams->log.fd);
    file_close(&streams->log.folder);
    free(streams);
}
