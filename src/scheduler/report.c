#include "scheduler/report.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/demand.h"
#include "scheduler/dependencies.h"
#include "scheduler/events.h"
#include "scheduler/leases.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/why.h"
#include "shm/accounting.h"
#include "shm/gateway_slot.h"
#include "shm/lease.h"
#include "shm/worker_slot.h"

// A report must not hold the scheduler up for long.
enum { TASKS_COUNTED_MAX = 100000 };

json_t *json_text(const char *text)
{
    char escaped[4 * MESSAGE_SIZE];
    return json_string(
        text_is_utf8(text) ? text : text_escape(escaped, sizeof escaped, text, strlen(text)));
}

// An id has more bits than many JSON readers keep of a number.
json_t *json_id(weir_task id)
{
    return id ? json_sprintf("%" PRIu64, id) : json_null();
}

// What the workers are doing.
struct usage {
    int running[CLASSES_MAX];
    uint64_t tasks_run;
    bool wakeups[WAKEUPS_IO_URING + 1];
};

static const char *worker_state(worker_id worker, weir_task task)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    if (entry->kill_ns || entry->fate != WORKER_ALIVE)
        return "ending";
    if (task)
        return entry->lends ? "blocked" : "running";
    if (lease_load(&shared->worker_slots[worker]).state == LEASE_SEIZED)
        return "stopped";
    return entry->channel && !shared->worker_slots[worker].prepared ? "starting" : "idle";
}

static json_t *report_worker(worker_id worker, struct usage *usage)
{
    static const char *const wakeup_names[] = {NULL, "futex", "io_uring"};

    const struct worker_entry *entry = &control->workers.at[worker];
    const struct channel_entry *channel = &control->channels.at[entry->channel];
    const struct worker_slot *slot = &shared->worker_slots[worker];
    weir_task task = entry->channel ? worker_slot_task(segment, worker) : 0;
    unsigned wakeups = slot->wakeups % COUNT_OF(wakeup_names);

    usage->running[channel->key.class] += task != 0;
    usage->tasks_run += slot->tasks_run;
    usage->wakeups[wakeups] = true;

    return json_pack("{s:i, s:s, s:s?, s:o, s:o, s:I, s:s?}", "pid", entry->pid, "state",
                     worker_state(worker, task), "class",
                     entry->channel ? control->classes.at[channel->key.class].name : NULL, "task",
                     json_id(task), "task_seconds",
                     task ? json_real((double)(now_ns - past_ns(slot->started_ns)) / SECOND_NS)
                          : json_null(),
                     "tasks_run", (json_int_t)slot->tasks_run, "wakeups", wakeup_names[wakeups]);
}

json_t *report_resources(void)
{
    struct amounts free = accounting_free(segment);
    json_t *resources = json_object();
    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++) {
        int64_t total = control->totals.of[resource];
        if (total > 0 || resource < RESOURCE_GPU)
            json_object_set_new(resources, control->resource_names[resource],
                                json_pack("{s:o, s:o}", "total", json_amount(total), "free",
                                          json_amount(MAX(free.of[resource], 0))));
    }
    return resources;
}

static bool count_one(weir_task id, void *count)
{
    (void)id;
    ++*(uint64_t *)count;
    return true;
}

// Exact for the front of a lane. Further back, cancelled tasks count until they reach the front.
uint64_t report_count_queued(channel_id channel)
{
    uint64_t count = 0;
    FOR_EACH_LANE(lane, channel) {
        uint64_t depth;
        lane_measure(segment, lane, &(struct lane_front){0}, &depth);
        lane_walk(segment, lane, MIN(depth, TASKS_COUNTED_MAX), count_one, &count);
        count += depth - MIN(depth, TASKS_COUNTED_MAX);
    }
    return count;
}

uint64_t report_count_dependent(channel_id channel)
{
    uint64_t count = 0;
    FOR_EACH_QUEUE(queue, channel)
        count += dependencies_count_waiting(queue);
    return count;
}

static json_t *report_why(channel_id channel)
{
    char clause[MESSAGE_SIZE / 2] = "it depends on other tasks";
    struct obstacle obstacle = why_channel(channel);
    if (leases_has_actor(channel))
        obstacle.kind = OBSTACLE_CAP;
    if (report_count_queued(channel) > 0)
        why_obstacle(channel, &obstacle, clause, sizeof clause);
    return json_text(clause);
}

static json_t *report_classes(const struct usage *usage)
{
    uint64_t queued[CLASSES_MAX] = {0};
    channel_id waiting[CLASSES_MAX] = {0};
    FOR_EACH_LIVE(channel, control->channels) {
        class_id class = key_of(channel)->class;
        uint64_t count = report_count_queued(channel) + report_count_dependent(channel);
        waiting[class] = count > queued[class] ? channel : waiting[class];
        queued[class] += count;
    }

    uint64_t away[CLASSES_MAX] = {0};
    FOR_EACH_LIVE(queue, control->queues)
        away[key_of(control->queues.at[queue].channel)->class] += shared->gateway_slot.away[queue];

    json_t *classes = json_array();
    FOR_EACH_LIVE(class, control->classes) {
        if (control->classes.at[class].unused_since_ns)
            continue;

        int cap = classes_cap(class);
        json_array_append_new(
            classes, json_pack("{s:s, s:o, s:o, s:i, s:I, s:I, s:o}", "name",
                               control->classes.at[class].name, "cap",
                               cap == WEIR_NO_CAP ? json_null() : json_integer(cap), "weight",
                               json_amount(control->classes.at[class].weight), "running",
                               usage->running[class], "queued", (json_int_t)queued[class],
                               "spilled", (json_int_t)away[class], "why",
                               waiting[class] ? report_why(waiting[class]) : json_null()));
    }
    return classes;
}

static json_t *report_clients(void)
{
    json_t *clients = json_array();
    FOR_EACH_LIVE(client, control->clients)
        json_array_append_new(clients,
                              json_pack("{s:i, s:I}", "pid", control->clients.at[client].pid,
                                        "shared_memory", (json_int_t)memory_held_size(client)));
    return clients;
}

static json_t *report_counters(const struct usage *usage)
{
    json_t *counters = json_pack("{s:I}", "tasks_run", (json_int_t)usage->tasks_run);
#define COUNTER_ITEM(name) \
    json_object_set_new(counters, #name, json_integer((json_int_t)control->counters.name));
    COUNTER_MAP(COUNTER_ITEM)
#define GATEWAY_COUNTER_ITEM(name) \
    json_object_set_new(counters, #name, json_integer((json_int_t)shared->gateway_slot.name));
    GATEWAY_COUNTER_MAP(GATEWAY_COUNTER_ITEM)
    return counters;
}

static json_t *report_status(void)
{
    static const char *const phases[] = {"running", "draining", "ending"};

    struct usage usage = {.tasks_run = control->counters.tasks_run};
    usage.wakeups[events_use_io_uring() ? WAKEUPS_IO_URING : WAKEUPS_FUTEX] = true;

    json_t *workers = json_array();
    FOR_EACH_LIVE(worker, control->workers)
        json_array_append_new(workers, report_worker(worker, &usage));

    char log[PATH_MAX + sizeof FOLDER_LOG];
    snprintf(log, sizeof log, "%s/" FOLDER_LOG, control->folder);
    const char *wakeups = !usage.wakeups[WAKEUPS_FUTEX]      ? "io_uring"
                          : !usage.wakeups[WAKEUPS_IO_URING] ? "futex"
                                                             : "mixed";

    return json_pack(
        "{s:s, s:s, s:s, s:i, s:i, s:s, s:o, s:o, s:o, s:o, s:o, s:{s:I, s:I}, s:o, s:s, s:o}",
        "pool", setup->folder.pool, "version", WEIR_VERSION, "state", phases[control->phase],
        "keeper_pid", setup->keeper_pid, "scheduler_pid", getpid(), "wakeups", wakeups, "log",
        json_text(log), "resources", report_resources(), "classes", report_classes(&usage),
        "workers", workers, "clients", report_clients(), "shared_memory", "total",
        (json_int_t)settings->shared_memory, "used", (json_int_t)memory_total_held_size(),
        "counters", report_counters(&usage), "node", control->membership.node, "cluster",
        report_cluster());
}

int report_write(const char *subject, char **text)
{
    static const struct {
        const char *subject;
        json_t *(*make)(void);
    } reports[] = {{"status", report_status},
                   {"tasks", report_tasks},
                   {"demand", report_demand},
                   {"nodes", report_nodes},
                   {"metrics", report_metrics}};

    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        if (strcmp(subject, reports[i].subject) != 0)
            continue;

        catalog_sweep();
        json_t *json = reports[i].make();
        *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(14));
        json_decref(json);
        return *text ? 0 : error_system("cannot write the report");
    }
    return error_set(WEIR_EINVAL, "there is no report on \"%s\"", subject);
}
