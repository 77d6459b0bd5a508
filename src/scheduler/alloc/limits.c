#include "scheduler/alloc/limits.h"

#include "base/cgroup.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "scheduler/sys/log.h"
#include "shm/worker_cgroup.h"

enum {
    WEIGHT_OF_ONE_CPU = 100,
    WEIGHT_MIN = 10, // so that what needs no CPU still gets a little
    WEIGHT_MAX = 10000,
    DEMOTING_PERCENT = 103, // of its need
    RESTORING_PERCENT = 90,
    PERIOD_US = 100000,
    QUOTA_MIN_US = 1000,
};

static struct applied {
    uint64_t cgroup;
    int64_t cpu;
    int64_t memory;
    bool is_demoted;
} applied[WORKER_SLOTS_MAX];

// A limit of 0 is none.
static void set(const char *cgroup, const char *file, int64_t limit)
{
    if (!(limit ? cgroup_write(cgroup, file, "%" PRId64, limit)
                : cgroup_write(cgroup, file, "max")))
        log_line("cannot write %s/%s: %m", cgroup, file);
}

static void weigh(const char *cgroup, int64_t cpu)
{
    set(cgroup, "cpu.weight",
        MIN(MAX(cpu * WEIGHT_OF_ONE_CPU / AMOUNT_ONE, WEIGHT_MIN), WEIGHT_MAX));
}

static void limit_cpu(const char *cgroup, int64_t need)
{
    weigh(cgroup, need);
    if (pool_confinement()->enforces_cpu)
        set(cgroup, "cpu.max", need ? MAX(need * PERIOD_US / AMOUNT_ONE, QUOTA_MIN_US) : 0);
}

// Past memory.high the kernel slows a task almost to a halt, and the scheduler then ends it. Past
// memory.max the kernel would kill some one process, and the task might carry on without it.
static void limit_memory(const char *cgroup, int64_t need)
{
    set(cgroup, "memory.high", need ? worker_cgroup_memory_limit(need) : 0);
}

void limits_apply(worker_id worker)
{
    const struct confinement *confinement = pool_confinement();
    const struct amounts *needs = &channels_key(leases_channel(worker))->needs;
    struct applied wanted = {.cgroup = workers_at(worker)->cgroup,
                             .cpu = MIN(needs->of[RESOURCE_CPU], CPUS_MAX * AMOUNT_ONE),
                             .memory =
                                 confinement->enforces_memory ? needs->of[RESOURCE_MEMORY] : 0};
    struct applied *last = &applied[worker];
    char cgroup[PATH_MAX];
    if ((last->cgroup == wanted.cgroup && last->cpu == wanted.cpu &&
         last->memory == wanted.memory) ||
        !worker_cgroup_find(segment->control, workers_at(worker), cgroup))
        return;

    if (confinement->has_cpu_controller)
        limit_cpu(cgroup, wanted.cpu);
    if (confinement->has_memory_controller && confinement->enforces_memory)
        limit_memory(cgroup, wanted.memory);
    *last = wanted;
}

static bool is_to_be_demoted(worker_id worker)
{
    const struct applied *last = &applied[worker];
    int64_t used = workers_slot(worker)->samples.cpu_rate;
    return used > last->cpu * (last->is_demoted ? RESTORING_PERCENT : DEMOTING_PERCENT) / 100;
}

void limits_tick(void)
{
    if (!pool_confinement()->has_cpu_controller)
        return;

    FOR_EACH_WORKER(worker) {
        if (leases_state(worker) <= GRANT_PROMISED || workers_at(worker)->fate != PROCESS_ALIVE)
            continue;

        // The last scheduler may have left it demoted.
        limits_apply(worker);
        struct applied *last = &applied[worker];
        char cgroup[PATH_MAX];
        if (is_to_be_demoted(worker) != last->is_demoted &&
            worker_cgroup_find(segment->control, workers_at(worker), cgroup)) {
            last->is_demoted = !last->is_demoted;
            weigh(cgroup, last->is_demoted ? last->cpu / 2 : last->cpu);
        }
    }
}
