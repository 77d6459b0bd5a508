#include "gateway/core/usage.h"

#include "base/macros.h"
#include "base/text.h"
#include "shm/hardware.h"

Usage *usage_write(const weir_info *info)
{
    static char cpus[CPU_LIST_SIZE];
    static char gpus[GPU_LIST_SIZE];
    static Usage usage;

    struct cpu_mask mask;
    memcpy(&mask, info->cpus, sizeof mask);
    text_copy(gpus, sizeof gpus, info->gpus);
    usage__init(&usage);
    usage.run_ns = info->run_ns;
    usage.cpu_ns = info->cpu_ns;
    usage.peak_size = info->peak_memory;
    usage.cpus = cpu_mask_write(&mask, cpus);
    usage.gpus = gpus;
    return &usage;
}

void usage_read(const Usage *told, struct attempt *attempt)
{
    if (!told)
        return;

    attempt->usage = (struct usage){MAX(told->run_ns, 0), MAX(told->cpu_ns, 0), told->peak_size};
    hardware_read(told->cpus, told->gpus, &attempt->hardware);
}
