// weir map: a task for each line of input, with a bounded number in hand at a time. A task's output
// is written whole when it has ended.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/items.h"
#include "cli/progress.h"
#include "cli/task_options.h"
#include "cli/window.h"

#define INPUT_LOOK_NS (10 * MILLISECOND_NS)
#define PROGRESS_LOOK_NS (100 * MILLISECOND_NS)

enum { RESULTS_AT_ONCE = 64, SHOWN_SIZE = 128, NAMED_MAX = 5 };

const char map_help[] =
    "Each {} in the arguments is replaced by the line; with no {}, the line is a last argument.\n\n"
    "  -j, --jobs N      run at most N at once, however many would fit\n"
    "  -k, --keep-order  write the outputs in the order of the input\n"
    "  -0, --null        the items end in a NUL, as from find -print0\n";

struct job {
    char shown[SHOWN_SIZE]; // the start of its item
    weir_result result;     // `status` is 0 until it has come
    size_t next_free;
};

// With --keep-order the jobs are a ring; without, they are taken from a free list.
static struct job *jobs;
static size_t job_count;
static size_t first_free;

static weir_pool *pool;
static weir_queue *queue;
static const struct task *task;
static weir_task newest;
static uint64_t taken_count;
static uint64_t written_count;
static uint64_t ended_count;
static uint64_t failed_count;
static char first_failures[NAMED_MAX * (SHOWN_SIZE + 4)];

// ---- Writing ------------------------------------------------------------------------------------

static void note_failure(const struct job *job)
{
    size_t length = strlen(first_failures);
    if (failed_count < NAMED_MAX)
        snprintf(first_failures + length, sizeof first_failures - length, "%s%s",
                 failed_count > 0 ? ", " : "", job->shown);
    failed_count++;
}

static void write_job(struct job *job)
{
    const weir_result *result = &job->result;
    progress_write(STDOUT_FILENO, result->data, result->size);
    progress_write(STDERR_FILENO, result->stderr_data, result->stderr_size);

    if (result->status != WEIR_DONE) {
        progress_clear();
        cli_warn_of_failure(job->shown, result);
        note_failure(job);
    }

    // It would fail for every line.
    if (result->status == WEIR_NOT_STARTED && result->code == ENOENT)
        exit(EXIT_NOT_FOUND);
    if (result->status == WEIR_NOT_STARTED && (result->code == EACCES || result->code == ENOEXEC))
        exit(EXIT_CANNOT_RUN);

    if (result->task)
        weir_release(pool, result->task);
    written_count++;
    job->result.status = 0;
    job->next_free = first_free;
    first_free = job - jobs;
}

static void take_result(struct job *job, const weir_result *result)
{
    ended_count++;
    window_note_result(result);

    job->result = *result;
    if (!task->keeps_order)
        write_job(job);
    while (task->keeps_order && jobs[written_count % job_count].result.status)
        write_job(&jobs[written_count % job_count]);
}

// ---- Submitting ---------------------------------------------------------------------------------

static char *substitute(const char *word, const char *item)
{
    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    if (!stream)
        abort();

    for (const char *mark; (mark = strstr(word, "{}")); word = mark + strlen("{}"))
        fprintf(stream, "%.*s%s", (int)(mark - word), word, item);
    if (fputs(word, stream) < 0 || fclose(stream) != 0)
        abort();
    return text;
}

static int submit(const struct job *job, const char *item, weir_task *id)
{
    const char *const *given = task->options.arguments;
    size_t count = 0;
    bool has_mark = false;
    for (; given[count]; count++)
        has_mark |= strstr(given[count], "{}") != NULL;

    char *words[count + 2];
    for (size_t i = 0; i < count; i++)
        words[i] = substitute(given[i], item);
    words[count] = has_mark ? NULL : (char *)item;
    words[count + 1] = NULL;

    weir_task_options options = task->options;
    options.arguments = (const char *const *)words;
    options.tag = job - jobs;
    int error = weir_submit_with(queue, NULL, 0, &options, id);
    while (count > 0)
        free(words[--count]);
    return error;
}

// Returns false if the pool has no room for it until some results have been released.
static bool start_job(const struct item *item)
{
    struct job *job = &jobs[task->keeps_order ? taken_count % job_count : first_free];
    weir_task id = 0;
    int error = item->problem ? WEIR_ELIMIT : submit(job, item->text, &id);
    if (error == WEIR_EFULL && taken_count > written_count)
        return false;
    if (error != WEIR_ELIMIT)
        cli_check(error);

    text_copy(job->shown, sizeof job->shown, item->text);
    first_free = job->next_free;
    newest = id;
    if (taken_count++ == 0 && id)
        task_warn_if_infeasible(pool, id);
    if (error)
        take_result(job, &(weir_result){.status = WEIR_NOT_STARTED,
                                        .message = item->problem ?: "its arguments are too long"});
    return true;
}

// Returns whether it stopped for want of input.
static bool start_jobs(void)
{
    static struct item item;
    if (!item.text)
        items_read(false);

    while (taken_count - written_count < window_now()) {
        if (!item.text && !items_next(&item)) {
            item.text = NULL;
            return true;
        }
        if (!start_job(&item))
            break;
        item.text = NULL;
    }
    return false;
}

// ---- The loop -----------------------------------------------------------------------------------

static void take_results(bool needs_input)
{
    weir_result results[RESULTS_AT_ONCE];
    int64_t wait_ns = needs_input && !items_are_all_read() ? INPUT_LOOK_NS : PROGRESS_LOOK_NS;
    int count = weir_wait_any(pool, wait_ns, results, RESULTS_AT_ONCE);
    cli_check(count);

    if (count == 0 && !needs_input)
        window_note_silence(pool, newest);
    for (int i = 0; i < count; i++)
        take_result(&jobs[results[i].tag], &results[i]);
    progress_show(ended_count, failed_count, items_total());
}

static void run_jobs(void)
{
    for (;;) {
        bool needs_input = start_jobs();
        if (written_count < taken_count)
            take_results(needs_input);
        else if (needs_input && items_are_all_read())
            break;
        else
            items_read(true);
    }
    progress_clear();
}

int command_map(int argc, char **argv)
{
    struct task *given = task_read(argc, argv, true);
    if (strstr(given->program[0], "{}"))
        cli_usage_error("{} cannot be in the command's name; to run each line, write: env {}");
    given->queue.capture_stderr = true;
    task = given;

    // The cap is on a class, which other runs of the same command would otherwise share.
    char class_name[32];
    snprintf(class_name, sizeof class_name, "map-%d", getpid());
    if (given->queue.cap && !given->queue.class_name)
        given->queue.class_name = class_name;

    pool = cli_connect();
    cli_check(weir_queue_open(pool, &task->queue, &queue));
    job_count = window_open(pool);
    jobs = calloc(job_count, sizeof *jobs);
    if (!jobs)
        abort();
    for (size_t i = 0; i < job_count; i++)
        jobs[i].next_free = i + 1;

    items_open(task->is_null_separated);
    run_jobs();
    if (failed_count > 0)
        cli_warn("%" PRIu64 " of %" PRIu64 " failed: %s%s", failed_count, taken_count,
                 first_failures, failed_count > NAMED_MAX ? ", ..." : "");
    return failed_count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
