#include "shm/doorbell.h"

#include <sys/eventfd.h>

#include "base/fault.h"
#include "shm/bits.h"

// The word is even while its owner listens, and odd once it has been rung.
void doorbell_ring(const struct segment *segment, enum doorbell_owner owner)
{
    _Atomic uint32_t *found = &segment->shared->doorbells[owner].word;
    uint32_t word = atomic_load(found);
    if (word % 2 == 1)
        return;

    eventfd_write(segment->doorbells[owner], 1);
    FAULT_POINT(doorbell_written);
    atomic_compare_exchange_strong(found, &word, word + 1);
}

void doorbell_listen(const struct segment *segment, enum doorbell_owner owner)
{
    _Atomic uint32_t *found = &segment->shared->doorbells[owner].word;
    eventfd_t rings;
    eventfd_read(segment->doorbells[owner], &rings);
    atomic_store(found, (atomic_load(found) | 1) + 1);
}

void flags_raise(struct flags *flags, unsigned index)
{
    bits_set(flags->words, index);
    bits_set(&flags->summary, index / 64);
    FAULT_POINT(flag_raised);
}

void doorbell_call(const struct segment *segment, struct flags *flags, unsigned index)
{
    flags_raise(flags, index);
    doorbell_ring(segment, DOORBELL_SCHEDULER);
}

void doorbell_call_gateway(const struct segment *segment, channel_id channel)
{
    flags_raise(&segment->shared->gateway_slot.wanted_channels, channel);
    doorbell_ring(segment, DOORBELL_GATEWAY);
}

void flags_take(struct flags *flags, void (*visit)(uint16_t index))
{
    for (uint64_t summary = bits_take(&flags->summary); summary;) {
        unsigned word = bits_pop(&summary);
        for (uint64_t raised = bits_take(&flags->words[word]); raised;)
            visit(word * 64 + bits_pop(&raised));
    }
}
