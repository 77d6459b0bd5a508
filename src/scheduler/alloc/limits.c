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
    PERIOD_US = 100000,
    QUOTA_MIN_US = 1000,
};

// A limit of 0 is none.
static void set(const char *cgroup, const char *file, int64_t limit)
{
    if (!(limit ? cgroup_write(cgroup, file, "%" PRId64, limit)
                : cgroup_write(cgroup, file, "max")))
        log_line("cannot write %s/%s: %m", cgroup, file);
}

static void limit_cpu(const char *cgroup, int64_t need)
{
    need = MIN(need, CPUS_MAX * AMOUNT_ONE);
    int64_t weight = need * WEIGHT_OF_ONE_CPU / AMOUNT_ONE;
    set(cgroup, "cpu.weight", MIN(MAX(weight, WEIGHT_MIN), WEIGHT_MAX));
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
    static struct applied {
        uint64_t cgroup;
        int64_t cpu;
        int64_t memory;
    } applied[WORKER_SLOTS_MAX];

    const struct confinement *confinement = pool_confinement();
    const struct amounts *needs = &channels_key(leases_channel(worker))->needs;
    struct applied wanted = {workers_at(worker)->cgroup, needs->of[RESOURCE_CPU],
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
