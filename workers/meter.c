// CPU time is exact: the kernel counts it for the cgroup, or for the children that are waited for.
//
// The peak of memory is the highest of three lower bounds:
// - samples of all the processes together;
// - the most that any one of them had resident, which the kernel tells at its exit;
// - the cgroup's peak, if this command has raised it.
#include "workers/meter.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process_tree.h"
#include "shm/samples.h"
#include "shm/worker_cgroup.h"

#define FIRST_INTERVAL_NS (50 * MILLISECOND_NS)
#define BUSY_INTERVAL_NS (100 * MILLISECOND_NS)
#define IDLE_INTERVAL_NS SECOND_NS

#define DRIFT_SIZE MIB // of the cgroup, before its leftovers are measured again

enum { FAULTS_MAX = 64 }; // each of which may have mapped sixteen pages

static struct {
    bool has_cgroup;
    bool has_memory_controller;
    char cgroup[PATH_MAX];

    // As they were before the command.
    int64_t reaped_cpu_ns;
    int64_t cgroup_cpu_ns; // without the worker's own
    uint64_t cgroup_size;
    uint64_t cgroup_peak_size;
    uint64_t leftover_size;
    long fault_count;

    int64_t interval_ns;
    int64_t next_ns;
    int64_t cost_ns; // of the last sample
    struct exact_size exact;
} meter;

static int64_t reaped_cpu_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND_NS;
}

// Reading its own clock brings the worker's part of the cgroup's up to date.
static int64_t others_cpu_ns(void)
{
    int64_t own_ns = clock_cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    return cgroup_cpu_ns(meter.cgroup) - own_ns;
}

// A child begins with its parent's peak, which has the inputs and outputs of earlier commands in
// it.
static void forget_own_peak(const struct worker *worker)
{
    struct rusage own;
    getrusage(RUSAGE_SELF, &own);
    if (own.ru_minflt - meter.fault_count < FAULTS_MAX)
        return;

    meter.fault_count = own.ru_minflt;
    segment_unload(&worker->segment);
    int fd = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    file_write(fd, "5", 1);
    file_close(&fd);
}

// The cgroup holds the worker itself, and what earlier commands have left in tmpfs or the pool.
static void measure_leftovers(void)
{
    uint64_t size = cgroup_read(meter.cgroup, "memory.current", "");
    if (meter.cgroup_size &&
        MAX(size, meter.cgroup_size) - MIN(size, meter.cgroup_size) < DRIFT_SIZE)
        return;

    struct cgroup_memory memory = cgroup_read_memory(meter.cgroup);
    meter.cgroup_size = size;
    meter.leftover_size = memory.used_size + memory.swap_size;
}

void meter_start(const struct worker *worker)
{
    const struct control *control = worker->segment.control;
    if (!meter.has_cgroup && worker_cgroup_find(control, worker->process, meter.cgroup)) {
        meter.has_cgroup = true;
        meter.has_memory_controller = control->confinement.has_memory_controller;
        meter.cgroup_cpu_ns = others_cpu_ns();
    }
    if (meter.has_memory_controller)
        measure_leftovers();
    forget_own_peak(worker);

    samples_begin(worker->slot, worker->slot->started_ns, meter.leftover_size);
    meter.interval_ns = BUSY_INTERVAL_NS;
    meter.next_ns = clock_now_ns() + FIRST_INTERVAL_NS;
    meter.exact = (struct exact_size){0};
}

static uint64_t beyond_leftovers(uint64_t size)
{
    return size - MIN(size, meter.leftover_size);
}

static void sample(struct worker_slot *slot, int64_t now_ns)
{
    int64_t cpu_before_ns = clock_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    struct tree_usage tree = meter.has_memory_controller
                                 ? (struct tree_usage){0}
                                 : process_tree_usage(getpid(), TREE_DESCENDANTS);
    samples_add_cpu(slot,
                    meter.has_cgroup ? others_cpu_ns() - meter.cgroup_cpu_ns
                                     : reaped_cpu_ns() - meter.reaped_cpu_ns + tree.cpu_ns,
                    now_ns);
    meter.cost_ns = clock_cpu_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;

    if (meter.has_memory_controller) {
        struct cgroup_memory memory = cgroup_read_memory(meter.cgroup);
        samples_add_size(slot, beyond_leftovers(memory.used_size + memory.swap_size));
    } else {
        samples_add_size(
            slot, process_tree_correct_size(getpid(), TREE_DESCENDANTS, &tree, &meter.exact));
    }
}

int meter_poll(const struct worker *worker)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns >= meter.next_ns) {
        const struct samples *samples = &worker->slot->samples;
        int64_t cpu_before_ns = samples->cpu_ns;
        sample(worker->slot, now_ns);

        bool is_busy = samples->cpu_ns - cpu_before_ns >= MILLISECOND_NS ||
                       worker->segment.control->confinement.enforces_memory;
        meter.interval_ns =
            is_busy ? BUSY_INTERVAL_NS : MIN(2 * meter.interval_ns, IDLE_INTERVAL_NS);
        meter.next_ns = now_ns + MAX(meter.interval_ns, MEASURING_REST_RATIO * meter.cost_ns);
    }
    return (int)howmany(meter.next_ns - now_ns, MILLISECOND_NS);
}

void meter_note_exit(const struct worker *worker, long resident_kib)
{
    samples_add_peak(worker->slot, resident_kib * KIB);
}

static void take_cgroup_peak(struct worker_slot *slot)
{
    uint64_t peak_size = cgroup_read(meter.cgroup, "memory.peak", "");
    if (peak_size <= meter.cgroup_peak_size)
        return;

    meter.cgroup_peak_size = peak_size;
    uint64_t cache_size = cgroup_read_memory(meter.cgroup).cache_size;
    samples_add_peak(slot, beyond_leftovers(peak_size - MIN(cache_size, peak_size)));
}

bool meter_finish(const struct worker *worker)
{
    int64_t reaped_ns = reaped_cpu_ns();
    int64_t others_ns = meter.has_cgroup ? others_cpu_ns() : 0;
    samples_add_cpu(worker->slot,
                    MAX(reaped_ns - meter.reaped_cpu_ns, others_ns - meter.cgroup_cpu_ns),
                    clock_now_ns());
    meter.reaped_cpu_ns = reaped_ns;
    meter.cgroup_cpu_ns = others_ns;

    if (meter.has_memory_controller)
        take_cgroup_peak(worker->slot);
    samples_add_size(worker->slot, 0);
    return meter.cgroup_peak_size < WORKER_CGROUP_SPENT_SIZE;
}

// The limit is never lowered again, but a worker that has raised it by much is spent.
void meter_allow_for_input(const struct worker *worker, size_t size)
{
    const struct control *control = worker->segment.control;
    char cgroup[PATH_MAX];
    if (size >= MIB && control->confinement.enforces_memory && worker->lease->memory > 0 &&
        worker_cgroup_find(control, worker->process, cgroup))
        cgroup_write(cgroup, "memory.high", "%" PRId64,
                     worker_cgroup_memory_limit(worker->lease->memory) + (int64_t)size);
}
