// A set of CPUs, by the kernel's numbers. One that is zeroed is empty.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/limits.h"

enum { CPU_MASK_WORDS = CPUS_MAX / 64, CPU_LIST_SIZE = CPUS_MAX * sizeof "4095" };

struct cpu_mask {
    uint64_t words[CPU_MASK_WORDS];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
    return mask->words[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu)
{
    mask->words[cpu / 64] |= (uint64_t)1 << cpu % 64;
}

// The lowest that is not below `cpu`; or CPUS_MAX.
int cpu_mask_next(const struct cpu_mask *mask, int cpu);

#define FOR_EACH_CPU(cpu, mask) \
    for (int cpu = cpu_mask_next(mask, 0); (cpu) < CPUS_MAX; (cpu) = cpu_mask_next(mask, (cpu) + 1))

int cpu_mask_count(const struct cpu_mask *mask);
bool cpu_mask_is_empty(const struct cpu_mask *mask);
bool cpu_mask_equals(const struct cpu_mask *one, const struct cpu_mask *other);
bool cpu_mask_covers(const struct cpu_mask *whole, const struct cpu_mask *part);

// Each changes `mask`.
void cpu_mask_unite(struct cpu_mask *mask, const struct cpu_mask *other);
void cpu_mask_intersect(struct cpu_mask *mask, const struct cpu_mask *other);
void cpu_mask_subtract(struct cpu_mask *mask, const struct cpu_mask *other);

// As "0,1,4". Reading stops at the first thing that is not the number of a CPU.
char *cpu_mask_write(const struct cpu_mask *mask, char list[CPU_LIST_SIZE]);
struct cpu_mask cpu_mask_read(const char *list);
