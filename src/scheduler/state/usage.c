#include "scheduler/state/usage.h"

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/process_tree.h"
#include "shm/samples.h"
#include "shm/worker_cgroup.h"

#define INTERVAL_NS (100 * MILLISECOND_NS)
#define WORK_PER_TICK_NS MILLISECOND_NS

static struct gauge {
    int64_t started_ns; // of the worker that it is for
    clockid_t clock;
    bool has_clock;
    int64_t others_cpu_ns; // its descendants', at the last sample
    int64_t next_ns;
    struct exact_size exact;
} gauges[WORKER_SLOTS_MAX];

static const struct process_entry *process_of(worker_id worker)
{
    return &segment->control->workers.at[worker];
}

static bool runs_commands(worker_id worker)
{
    return segment->control->leases[worker].runtime_env == RUNTIME_ENV_COMMANDS;
}

// NULL if it is not for the scheduler to measure.
static struct gauge *gauge_of(worker_id worker)
{
    const struct process_entry *process = process_of(worker);
    struct gauge *gauge = &gauges[worker];
    if (runs_commands(worker) || process->fate != PROCESS_ALIVE)
        return NULL;

    if (gauge->started_ns != process->started_ns) {
        *gauge = (struct gauge){.started_ns = process->started_ns};
        gauge->has_clock = clock_getcpuclockid(process->pid, &gauge->clock) == 0;
    }
    return gauge->has_clock ? gauge : NULL;
}

void usage_count_cpu(worker_id worker)
{
    const struct gauge *gauge = gauge_of(worker);
    if (gauge)
        samples_add_cpu(&segment->shared->worker_slots[worker],
                        clock_cpu_ns(gauge->clock) + gauge->others_cpu_ns, now_ns);
}

// The kernel charges a page of the pool's memory to whoever first touches it. Where memory is
// enforced that is the scheduler. Elsewhere, it would be each worker for all its results.
static uint64_t size_in_cgroup(const char *cgroup)
{
    struct cgroup_memory memory = cgroup_read_memory(cgroup);
    return memory.used_size + memory.swap_size -
           (pool_confinement()->enforces_memory ? 0 : memory.shared_size);
}

// Only a size that would end a task is worth the time that it takes to correct.
static uint64_t size_of_tree(worker_id worker, const struct tree_usage *tree)
{
    uint64_t asked_size = segment->control->leases[worker].memory / AMOUNT_ONE;
    if (!pool_confinement()->enforces_memory || !asked_size || tree->size <= asked_size)
        return tree->size;
    return process_tree_correct_size(process_of(worker)->pid, TREE_WHOLE, tree,
                                     &gauges[worker].exact);
}

static void sample(worker_id worker, struct gauge *gauge)
{
    char cgroup[PATH_MAX];
    bool has_cgroup = worker_cgroup_find(segment->control, process_of(worker), cgroup);
    bool has_memory = has_cgroup && pool_confinement()->has_memory_controller;
    struct tree_usage tree = has_memory ? (struct tree_usage){0}
                                        : process_tree_usage(process_of(worker)->pid, TREE_WHOLE);

    int64_t all_ns = has_cgroup ? cgroup_cpu_ns(cgroup) : tree.cpu_ns;
    gauge->others_cpu_ns = MAX(gauge->others_cpu_ns, all_ns - clock_cpu_ns(gauge->clock));
    usage_count_cpu(worker);
    samples_add_size(&segment->shared->worker_slots[worker],
                     has_memory ? size_in_cgroup(cgroup) : size_of_tree(worker, &tree));
}

void usage_tick(void)
{
    static worker_id last;
    uint32_t end = segment->control->workers.end;
    int64_t work_ns = 0;

    for (uint32_t count = 0; count < end && work_ns < WORK_PER_TICK_NS; count++) {
        worker_id worker = last = (last + 1) % end;
        struct gauge *gauge =
            control_worker_channel(segment->control, worker) ? gauge_of(worker) : NULL;
        if (!gauge || now_ns < gauge->next_ns)
            continue;

        int64_t before_ns = clock_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
        sample(worker, gauge);
        int64_t cost_ns = clock_cpu_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        gauge->next_ns = now_ns + MAX(INTERVAL_NS, MEASURING_REST_RATIO * cost_ns);
        work_ns += cost_ns;
    }
}

// A worker whose cgroup is over its limit is slowed with all the rest in it, and may take no
// sample.
uint64_t usage_size_above(worker_id worker, uint64_t least_size)
{
    const struct worker_slot *slot = &segment->shared->worker_slots[worker];
    if (runs_commands(worker) && !samples_are_of_attempt(slot))
        return 0;

    char cgroup[PATH_MAX];
    if (!pool_confinement()->has_memory_controller ||
        !worker_cgroup_find(segment->control, process_of(worker), cgroup))
        return slot->samples.size;

    uint64_t most_size =
        cgroup_read(cgroup, "memory.current", "") + cgroup_read(cgroup, "memory.swap.current", "");
    uint64_t size = most_size > least_size ? size_in_cgroup(cgroup) : 0;
    return size - MIN(size, slot->samples.leftover_size);
}
