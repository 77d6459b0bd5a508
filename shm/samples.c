#include "shm/samples.h"

// Long enough for a clock that counts in hundredths of a second.
#define WINDOW_NS (400 * MILLISECOND_NS)

void samples_begin(struct worker_slot *slot, int64_t since_ns, uint64_t leftover_size)
{
    struct samples *samples = &slot->samples;
    samples->cpu_ns = samples->cpu_rate = samples->window_cpu_ns = 0;
    samples->size = samples->peak_size = 0;
    samples->leftover_size = leftover_size;
    samples->window_ns = since_ns;
    samples->since_ns = since_ns;
}

// A process that has just ended may be missed, until its parent has waited for it.
void samples_add_cpu(struct worker_slot *slot, int64_t cpu_ns, int64_t now_ns)
{
    struct samples *samples = &slot->samples;
    int64_t before_ns = MAX(samples->cpu_ns, 0);
    cpu_ns = MAX(cpu_ns, before_ns);
    samples->cpu_ns = cpu_ns;
    slot->times.cpu_ns += cpu_ns - before_ns;

    int64_t window_ns = now_ns - MIN(MAX(samples->window_ns, 0), now_ns);
    if (window_ns < WINDOW_NS)
        return;

    int64_t used_ns = cpu_ns - MIN(MAX(samples->window_cpu_ns, 0), cpu_ns);
    samples->cpu_rate = used_ns / (window_ns / AMOUNT_ONE);
    samples->window_ns = now_ns;
    samples->window_cpu_ns = cpu_ns;
}

void samples_add_size(struct worker_slot *slot, uint64_t size)
{
    slot->samples.size = size;
    samples_add_peak(slot, size);
}

void samples_add_peak(struct worker_slot *slot, uint64_t size)
{
    if (slot->samples.peak_size < size)
        slot->samples.peak_size = size;
    if (slot->times.peak_size < size)
        slot->times.peak_size = size;
}

void samples_end_lease(struct worker_slot *slot)
{
    slot->times.peak_size = 0;
}

bool samples_are_of_attempt(const struct worker_slot *slot)
{
    return slot->samples.since_ns == slot->started_ns;
}
