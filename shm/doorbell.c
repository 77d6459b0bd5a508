#include "shm/doorbell.h"

#include <sys/eventfd.h>

#include "base/fault.h"
#include "shm/bits.h"

// The word is even while the scheduler listens, and odd once it has been rung.
void doorbell_ring(const struct segment *segment)
{
    uint32_t word = atomic_load(&segment->board->doorbell);
    if (word % 2 == 1)
        return;

    eventfd_write(segment->doorbell, 1);
    FAULT_POINT(doorbell_written);
    atomic_compare_exchange_strong(&segment->board->doorbell, &word, word + 1);
}

void doorbell_listen(const struct segment *segment)
{
    eventfd_t rings;
    eventfd_read(segment->doorbell, &rings);
    atomic_store(&segment->board->doorbell, (atomic_load(&segment->board->doorbell) | 1) + 1);
}

void doorbell_call(const struct segment *segment, struct flags *flags, unsigned index)
{
    bits_set(flags->words, index);
    bits_set(&flags->summary, index / 64);
    FAULT_POINT(flag_raised);
    doorbell_ring(segment);
}

void flags_take(struct flags *flags, void (*visit)(uint16_t index))
{
    for (uint64_t summary = bits_take(&flags->summary); summary;) {
        unsigned word = bits_pop(&summary);
        for (uint64_t raised = bits_take(&flags->words[word]); raised;)
            visit(word * 64 + bits_pop(&raised));
    }
}
