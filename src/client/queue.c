// Opening a queue: checking its options, and capturing the setting in which its tasks will run.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/handle.h"
#include "client/options.h"
#include "shm/identity.h"

static const char *contradiction(const weir_queue_options *options)
{
    if (!!options->library + !!options->command + !!options->worker != 1)
        return "a queue needs exactly one of .library, .command and .worker";
    if (options->library && !options->function)
        return ".library needs a .function";
    if (options->command && (options->function || options->setup))
        return ".function and .setup do not go with .command";
    if (options->worker && options->setup)
        return ".setup does not go with .worker";
    if ((options->command && !options->command[0]) || (options->worker && !options->worker[0]))
        return "the command is empty";
    if (options->streams && (!options->command || options->detached))
        return ".streams is for a .command that is not detached";
    if (options->cap < 0 || options->retries < 0 || options->tasks_per_worker < 0 ||
        options->timeout_ns < 0 || options->deadline_ns < 0)
        return ".cap, .retries, .tasks_per_worker, .timeout_ns and .deadline_ns cannot be negative";
    return NULL;
}

static int copy_name(char *field, size_t size, const char *name, const char *what)
{
    if (!*name || !text_is_utf8(name))
        return error_set(WEIR_EINVAL, "the %s must be UTF-8 text, and not empty", what);
    if (!text_copy(field, size, name))
        return error_set(WEIR_ELIMIT, "the %s \"%.40s...\" is over the limit of %zu bytes", what,
                         field, size - 1);
    return 0;
}

// The function or command, and its needs unless they are the default: "render[cpu=2]".
static void name_class(const weir_queue_options *options, const struct resource_list *needs,
                       char name[CLASS_NAME_SIZE])
{
    const char *path = options->function ?: (options->command ?: options->worker)[0];
    const char *work = basename(path);
    char escaped[CLASS_NAME_SIZE / 2];
    char amounts[CLASS_NAME_SIZE / 2 - 2];
    text_escape(escaped, sizeof escaped, work, strlen(work));
    resources_format(needs, amounts, sizeof amounts);

    if (*escaped && strcmp(amounts, "cpu=1") == 0)
        snprintf(name, CLASS_NAME_SIZE, "%s", escaped);
    else
        snprintf(name, CLASS_NAME_SIZE, "%s[%s]", escaped, *amounts ? amounts : "cpu=0");
}

static int fill_request(const weir_queue_options *options, struct request *request)
{
    const char *problem = contradiction(options);
    if (problem)
        return error_set(WEIR_EINVAL, "%s", problem);
    if (options->retries > RETRIES_MAX)
        return error_set(WEIR_ELIMIT, "%d retries are over the limit of %d", options->retries,
                         RETRIES_MAX);

    struct resource_list needs;
    int error = resources_parse_needs(options->needs, &needs);
    if (error)
        return error;

    struct queue_terms *terms = &request->terms;
    terms->timeout_ns = options->timeout_ns;
    terms->deadline_ns = options->deadline_ns;
    terms->cap = options->cap;
    terms->retries = options->retries;
    terms->tasks_per_worker = options->tasks_per_worker;
    terms->retry_failures = options->retry_failures;
    terms->is_command = options->command != NULL;
    terms->detached = options->detached;
    text_copy(request->needs, sizeof request->needs, options->needs ?: "");

    if (options->function)
        error = copy_name(terms->function, FUNCTION_NAME_SIZE, options->function, "function name");
    if (options->class_name)
        return error
                   ?: copy_name(request->name, CLASS_NAME_SIZE, options->class_name, "class name");

    name_class(options, &needs, request->name);
    return error;
}

struct library {
    char path[PATH_MAX];
    char fingerprint[128];
};

// Any write to a file, or a new file in its place, changes one of these. Reading it would be slow.
static int find_library(const char *path, struct library *library)
{
    struct stat status;
    if (!realpath(path, library->path) || stat(library->path, &status) < 0) {
        error_describe_errno("cannot find the library \"%s\"", path);
        return errno == EACCES ? WEIR_EACCES : WEIR_ENOENT;
    }

    snprintf(library->fingerprint, sizeof library->fingerprint, "%lx:%lx:%lx:%lx.%lx",
             (long)status.st_dev, (long)status.st_ino, (long)status.st_size,
             (long)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    return 0;
}

// umask() cannot read it without changing it under the other threads.
static void read_umask(char octal[8])
{
    char status[256];
    const char *line = file_read_text("/proc/self/status", status, sizeof status)
                           ? strstr(status, "\nUmask:")
                           : NULL;
    if (!line || sscanf(line, " Umask: %7[0-7]", octal) != 1)
        text_copy(octal, 8, "0022");
}

static int seal_identity(const weir_queue_options *options)
{
    struct library library;
    int error = options->library ? find_library(options->library, &library) : 0;
    if (error)
        return error;

    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof directory))
        return error_system("cannot tell the present directory");

    char umask[8];
    read_umask(umask);
    return identity_seal(&(struct identity){
        .directory = directory,
        .umask = umask,
        .library = options->library ? library.path : NULL,
        .fingerprint = options->library ? library.fingerprint : NULL,
        .setup = options->setup,
        .program = options->command ?: options->worker,
        .environment = (const char *const *)environ,
    });
}

static int ask_to_open(weir_pool *pool, const weir_queue_options *options, uint64_t *id)
{
    struct request request = {.kind = REQUEST_OPEN_QUEUE};
    int error = fill_request(options, &request);
    if (error)
        return error;

    struct fds fds = {1, {seal_identity(options)}};
    if (fds.at[0] < 0)
        return fds.at[0];
    for (int i = 0; options->streams && i < 3; i++)
        fds.at[fds.count++] = options->streams[i];

    error = connection_ask(&pool->connection, &request, &fds, id, NULL);
    close(fds.at[0]);
    return error;
}

int weir_queue_open(weir_pool *pool, const weir_queue_options *given, weir_queue **result)
{
    *result = NULL;
    weir_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return error_system("cannot allocate a queue");

    weir_queue_options options;
    uint64_t id = 0;
    int error = options_read(&options, sizeof options, given, "weir_queue_options");
    error = error ?: ask_to_open(pool, &options, &id);
    error = error ?: pool_lock(pool);
    if (error) {
        free(queue);
        return error;
    }

    *queue = (weir_queue){
        .pool = pool,
        .id = id,
        .channel = pool->connection.segment.books->queues.at[id].channel,
        .is_command = options.command != NULL,
        .detached = options.detached,
        .references = 1,
        .writer = {.lane = id},
    };
    *result = pool->queues[id] = queue;
    pool_unlock(pool);
    return 0;
}

static void drop_reference(weir_queue *queue)
{
    if (--queue->references > 0)
        return;

    // The chunks go only after the scheduler has taken the lane away from the workers.
    weir_pool *pool = queue->pool;
    struct request request = {.kind = REQUEST_CLOSE_QUEUE, .subject = queue->id};
    if (connection_ask(&pool->connection, &request, NULL, NULL, NULL) == 0)
        lane_abandon(&queue->writer, &pool->roster.stock);

    pool->queues[queue->id] = NULL;
    free(queue);
}

void weir_queue_close(weir_queue *queue)
{
    weir_pool *pool = queue ? queue->pool : NULL;
    if (!pool || pool_lock(pool))
        return;

    drop_reference(queue);
    pool_unlock(pool);
}

weir_task queue_add_task(weir_queue *queue, bool nonblocking)
{
    weir_task id = roster_add(&queue->pool->roster, queue->id, nonblocking);
    queue->references += id != 0;
    return id;
}

void queue_remove_task(weir_pool *pool, weir_task id)
{
    drop_reference(pool->queues[roster_remove(&pool->roster, id)]);
}
