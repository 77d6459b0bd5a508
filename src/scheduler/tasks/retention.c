#include "scheduler/tasks/retention.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invariant.h"
#include "base/list.h"
#include "scheduler/state/pool_lanes.h"
#include "scheduler/sys/ambient.h"
#include "scheduler/tasks/dependencies.h"

// One that is found to be pinned when its turn comes leaves `kept`, and is in no list until it goes
// in `overdue`. So no search passes it twice.
struct result {
    weir_task id;
    uint64_t log_size;
    int64_t added_ns;
    int64_t submitted_ns;
    struct list link;
};

static struct result **results; // by cell
static struct list overdue = {&overdue, &overdue};
static struct list kept = {&kept, &kept}; // the oldest first
static size_t count;
static uint64_t log_size;

bool retention_start(void)
{
    results = calloc(segment->cell_count, sizeof(struct result *));
    return results != NULL;
}

static void expire(struct result *result)
{
    for (int older = 0; result->log_size > 0 && older <= 1; older++)
        unlinkat(setup->folder.fd, folder_task_log(result->id, older).text, 0);
    task_free(segment, result->id);
    cell_allocator_give(pool_lanes_allocator(), task_cell(result->id));

    count--;
    log_size -= result->log_size;
    results[task_cell(result->id)] = NULL;
    free(result);
}

static bool expire_oldest(const struct result *spared)
{
    for (;;) {
        struct list *list = list_is_empty(&overdue) ? &kept : &overdue;
        struct result *oldest = list_after(list, list, offsetof(struct result, link));
        if (!oldest || oldest == spared)
            return false;

        list_remove(&oldest->link);
        if (!dependencies_need(oldest->id)) {
            expire(oldest);
            return true;
        }
    }
}

bool retention_expire_oldest(void)
{
    return expire_oldest(NULL);
}

void retention_unpin(cell_id cell)
{
    if (results[cell] && !results[cell]->link.next)
        list_append(&overdue, &results[cell]->link);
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
static struct list *place_of(const struct result *added)
{
    struct list *place = &kept;
    for (; place->previous != &kept; place = place->previous) {
        const struct result *earlier = LIST_OWNER(place->previous, struct result, link);
        if (earlier->added_ns != added->added_ns || earlier->submitted_ns <= added->submitted_ns)
            break;
    }
    return place;
}

void retention_add(weir_task id)
{
    if (results[task_cell(id)])
        return;

    struct result *added = results[task_cell(id)] = must_have(malloc(sizeof *added));
    *added = (struct result){id, log_size_of(id), now_ns, task_at(segment, id)->submitted_ns, {0}};
    list_append(place_of(added), &added->link);
    count++;
    log_size += added->log_size;

    const struct result *newest = LIST_OWNER(kept.previous, struct result, link);
    while ((count > (size_t)settings->retain_tasks || log_size > (uint64_t)settings->retain_logs) &&
           expire_oldest(newest))
        continue;
}

void retention_check(void)
{
    INVARIANT(count > 0 || (log_size == 0 && list_is_empty(&kept) && list_is_empty(&overdue)));
}
