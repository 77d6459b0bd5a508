#include "scheduler/detached.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fault.h"
#include "scheduler/catalog.h"
#include "scheduler/dependencies.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "scheduler/tasks.h"

// By cell: the queue that an unfinished task keeps open, else 0.
static queue_id *unfinished_queues;
static uint32_t unfinished_counts[QUEUES_MAX];

// The finished tasks, oldest first.
struct kept {
    weir_task id;
    uint64_t log_size;
    int64_t noticed_ns;
    int64_t submitted_ns;
    struct list link;
};

static struct list kept = {&kept, &kept};
static size_t kept_count;
static uint64_t kept_log_size;

// A task that was finished before this scheduler began has no queue left to let go of.
enum { QUEUE_UNKNOWN = QUEUES_MAX };

static void count_task(weir_task id, queue_id queue)
{
    unfinished_queues[task_cell(id)] = queue;
    if (queue != QUEUE_UNKNOWN)
        unfinished_counts[queue]++;
}

static void close_if_unused(queue_id queue)
{
    if (queue != QUEUE_UNKNOWN && unfinished_counts[queue] == 0)
        catalog_close_queue(queue);
}

static void adopt(weir_task id, client_id client)
{
    (void)client;

    enum task_phase phase = task_state(task_at(segment, id), id).phase;
    if (phase == TASK_DRAFT) {
        task_free(segment, id);
        return;
    }

    const struct queue_entry *queue = phase == TASK_FINISHED ? NULL : tasks_queue(id);
    cell_allocator_adopt(returns_allocator(), task_cell(id));
    count_task(id, queue ? queue - control->queues.at : QUEUE_UNKNOWN);
}

// Frees a block or a page that the last scheduler took and did not get to use, or to free.
static bool free_if_litter(block_id block, weir_task holder)
{
    bool in_use = holder == BLOCK_PAGE_HOLDER
                      ? cell_allocator_uses_page(returns_allocator(), block_unit(block))
                      : cell_allocator_holds(returns_allocator(), task_cell(holder)) &&
                            task_in_cell(segment, task_cell(holder)) == holder;
    if (!in_use)
        block_give(segment, block, holder);
    return false;
}

bool detached_start(void)
{
    unfinished_queues = calloc(segment->cell_count, sizeof *unfinished_queues);
    if (!unfinished_queues)
        return false;

    memory_visit_tasks(CLIENT_POOL, adopt);
    memory_find(CLIENT_POOL, free_if_litter);
    FOR_EACH_LIVE(queue, control->queues)
        if (control->queues.at[queue].client == CLIENT_POOL)
            close_if_unused(queue);
    return true;
}

// But for a result that a dependent needs, and `spared`.
static bool expire_oldest(weir_task spared)
{
    FOR_EACH(struct kept, oldest, &kept, link) {
        if (oldest->id == spared || dependencies_need(oldest->id))
            continue;

        list_remove(&oldest->link);
        for (int older = 0; oldest->log_size > 0 && older <= 1; older++)
            unlinkat(setup->folder.fd, folder_task_log(oldest->id, older).text, 0);
        task_free(segment, oldest->id);
        cell_allocator_give(returns_allocator(), task_cell(oldest->id));

        kept_count--;
        kept_log_size -= oldest->log_size;
        free(oldest);
        return true;
    }
    return false;
}

static uint64_t log_size_of(weir_task id)
{
    uint64_t size = 0;
    for (int older = 0; older <= 1; older++) {
        struct stat status;
        if (fstatat(setup->folder.fd, folder_task_log(id, older).text, &status, 0) == 0)
            size += MAX(status.st_size, 1);
    }
    return size;
}

// What it goes before. Completions come in no order, so those of one step go by age.
static struct list *place_of(const struct kept *newest)
{
    struct list *place = &kept;
    for (; place->previous != &kept; place = place->previous) {
        const struct kept *earlier = LIST_OWNER(place->previous, struct kept, link);
        if (earlier->noticed_ns != newest->noticed_ns ||
            earlier->submitted_ns <= newest->submitted_ns)
            break;
    }
    return place;
}

void detached_moved(weir_task id, queue_id queue)
{
    queue_id former = unfinished_queues[task_cell(id)];
    count_task(id, queue);
    if (former != QUEUE_UNKNOWN)
        unfinished_counts[former]--;
    close_if_unused(former);
}

void detached_finished(weir_task id)
{
    if (!unfinished_queues[task_cell(id)])
        return;

    detached_moved(id, QUEUE_UNKNOWN);
    unfinished_queues[task_cell(id)] = 0;

    struct kept *newest = malloc(sizeof *newest);
    if (!newest)
        abort();

    *newest = (struct kept){id, log_size_of(id), now_ns, task_at(segment, id)->submitted_ns, {0}};
    list_append(place_of(newest), &newest->link);
    kept_count++;
    kept_log_size += newest->log_size;

    while ((kept_count > (size_t)settings->retain_tasks ||
            kept_log_size > (uint64_t)settings->retain_logs) &&
           expire_oldest(LIST_OWNER(kept.previous, struct kept, link)->id))
        continue;
}

static bool is_shortage(int error)
{
    return error == WEIR_EFULL || error == WEIR_EAGAIN;
}

static int draft_copy(uint64_t size, weir_task *id)
{
    cell_id cell;
    while (!(cell = cell_allocator_take(returns_allocator()))) {
        int error = memory_grow(CLIENT_POOL, SIZE_CLASS_PAGE, MEMORY_FOR_SUBMISSION);
        if (error && !(is_shortage(error) && expire_oldest(0)))
            return error;
    }

    *id = task_draft(segment, cell);
    block_id *block = &task_at(segment, *id)->input_block;
    int error;
    do {
        error = memory_take(CLIENT_POOL, size, MEMORY_FOR_SUBMISSION, *id, block);
    } while (is_shortage(error) && expire_oldest(0));

    if (error) {
        task_free(segment, *id);
        cell_allocator_give(returns_allocator(), cell);
    }
    return error;
}

// The label goes after the input, as two strings.
static int copy_task(weir_task draft, queue_id queue, weir_task *id)
{
    const struct task *source = task_at(segment, draft);
    uint32_t preamble_size = source->preamble_size;
    uint64_t input_size = source->input_size;
    const unsigned char *input = task_input(segment, draft, preamble_size, input_size);
    if (!input)
        return error_set(WEIR_EINVAL, "the draft is garbled");

    struct label label;
    describe_task(draft, &label);
    uint64_t size = preamble_size + input_size + strlen(label.class_name) + strlen(label.work) + 2;
    int error = draft_copy(size, id);
    if (error)
        return error;

    struct task *task = task_at(segment, *id);
    task->queue = queue;
    task->tag = source->tag;
    task->submitted_ns = clock_now_ns();
    task->preamble_size = preamble_size;
    task->input_size = input_size;

    char *end = mempcpy(block_bytes(segment, task->input_block, *id, size), input,
                        preamble_size + input_size);
    stpcpy(stpcpy(end, label.class_name) + 1, label.work);
    FAULT_POINT(detached_drafted);
    return 0;
}

int detached_submit(client_id client, uint64_t request, weir_task draft, weir_task *id)
{
    struct client_entry *entry = &control->clients.at[client];
    *id = entry->stamp_task;
    if (entry->stamp_request == request && *id == 0)
        return error_set(WEIR_EFULL, "the pool has no room for the task");
    if (entry->stamp_request == request && tasks_state(*id).phase > TASK_DRAFT)
        return 0;

    const struct queue_entry *original = tasks_queue(draft);
    if (!original || original->client != client || !original->terms.detached ||
        task_state(task_at(segment, draft), draft).phase != TASK_DRAFT)
        return error_set(WEIR_EINVAL, "the draft is not from a detached queue");

    queue_id queue;
    int error = catalog_find_variant(original - control->queues.at, CLIENT_POOL,
                                     key_of(original->channel)->priority, &queue);
    if (error)
        return error;

    error = copy_task(draft, queue, id);

    // The stamp lets a successor that sees this request again give the same answer.
    entry->stamp_task = error ? 0 : *id;
    entry->stamp_request = request;
    FAULT_POINT(detached_stamped);
    if (error) {
        close_if_unused(queue);
        return is_shortage(error) ? WEIR_EFULL : error;
    }

    count_task(*id, queue);
    task_enter(task_at(segment, *id), TASK_HELD, 0);
    tasks_review(*id);
    return 0;
}

void detached_label(weir_task id, struct label *label)
{
    *label = (struct label){0};

    const struct task *task = task_at(segment, id);
    block_id block = task->input_block;
    uint64_t start = task->preamble_size + task->input_size;
    const char *bytes = (const char *)block_bytes(segment, block, id, start);
    if (!bytes)
        return;

    uint64_t room = block_class_size(control->slabs.at[block_unit(block)].size_class) - start;
    size_t length = strnlen(bytes + start, MIN(room, sizeof label->class_name - 1));
    memcpy(label->class_name, bytes + start, length);
    if (length < room)
        memccpy(label->work, bytes + start + length + 1, '\0',
                MIN(room - length - 1, sizeof label->work - 1));
}
