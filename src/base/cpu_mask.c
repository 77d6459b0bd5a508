#include "base/cpu_mask.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cpu_mask_next(const struct cpu_mask *mask, int cpu)
{
    for (; cpu < CPUS_MAX; cpu = (cpu / 64 + 1) * 64) {
        uint64_t rest = mask->words[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return CPUS_MAX;
}

int cpu_mask_count(const struct cpu_mask *mask)
{
    int count = 0;
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        count += mask->words[i] ? __builtin_popcountll(mask->words[i]) : 0;
    return count;
}

bool cpu_mask_is_empty(const struct cpu_mask *mask)
{
    static const struct cpu_mask empty;
    return cpu_mask_equals(mask, &empty);
}

bool cpu_mask_equals(const struct cpu_mask *one, const struct cpu_mask *other)
{
    return memcmp(one, other, sizeof *one) == 0;
}

bool cpu_mask_covers(const struct cpu_mask *whole, const struct cpu_mask *part)
{
    struct cpu_mask outside = *part;
    cpu_mask_subtract(&outside, whole);
    return cpu_mask_is_empty(&outside);
}

void cpu_mask_unite(struct cpu_mask *mask, const struct cpu_mask *other)
{
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] |= other->words[i];
}

void cpu_mask_intersect(struct cpu_mask *mask, const struct cpu_mask *other)
{
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] &= other->words[i];
}

void cpu_mask_subtract(struct cpu_mask *mask, const struct cpu_mask *other)
{
    for (int i = 0; i < CPU_MASK_WORDS; i++)
        mask->words[i] &= ~other->words[i];
}

char *cpu_mask_write(const struct cpu_mask *mask, char list[CPU_LIST_SIZE])
{
    int length = 0;
    *list = '\0';
    FOR_EACH_CPU(cpu, mask)
        length += snprintf(list + length, CPU_LIST_SIZE - length, "%s%d", length ? "," : "", cpu);
    return list;
}

struct cpu_mask cpu_mask_read(const char *list)
{
    struct cpu_mask mask = {0};
    for (char *end;; list = end + (*end == ',')) {
        unsigned long cpu = strtoul(list, &end, 10);
        if (end == list || cpu >= CPUS_MAX)
            return mask;
        cpu_mask_add(&mask, (int)cpu);
    }
}
