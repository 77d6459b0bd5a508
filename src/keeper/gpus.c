#include "keeper/gpus.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

enum { NVML_SECONDS_MAX = 20 };

static bool has_name(const struct gpus *gpus, const char *name)
{
    for (int i = 0; i < gpus->count; i++)
        if (strcmp(gpus->names[i], name) == 0)
            return true;
    return false;
}

static bool is_index(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

// As for CUDA, the list ends at the first entry that is neither an index nor a UUID, such as -1.
static void read_list(struct gpus *gpus, char *list)
{
    while (list && gpus->count < GPUS_MAX) {
        const char *name = text_trim(strsep(&list, ","));
        if (!is_index(name) && strncmp(name, "GPU-", 4) != 0 && strncmp(name, "MIG-", 4) != 0)
            return;
        if (!has_name(gpus, name) && text_copy(gpus->names[gpus->count], GPU_NAME_SIZE, name))
            gpus->count++;
    }
}

// By UUID, since NVML and CUDA may number the same GPUs differently. Each call returns 0 if it
// works.
static void list_from_nvml(struct gpus *found)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml)
        return;

    int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*get_count)(unsigned *) = dlsym(nvml, "nvmlDeviceGetCount_v2");
    int (*get_device)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    int (*get_uuid)(void *, char *, unsigned) = dlsym(nvml, "nvmlDeviceGetUUID");
    int (*get_cpus)(void *, unsigned, void *) = dlsym(nvml, "nvmlDeviceGetCpuAffinity");

    unsigned count;
    if (!start || !get_count || !get_device || !get_uuid || start() != 0 || get_count(&count) != 0)
        return;

    // One that this process may not use is left out.
    for (unsigned index = 0; index < MIN(count, GPUS_MAX); index++) {
        void *device;
        char uuid[96];
        if (get_device(index, &device) != 0 || get_uuid(device, uuid, sizeof uuid) != 0 ||
            !text_copy(found->names[found->count], GPU_NAME_SIZE, uuid))
            continue;
        if (get_cpus)
            get_cpus(device, sizeof *found->cpus / sizeof(long), &found->cpus[found->count]);
        found->count++;
    }
}

// In a child, since the driver starts threads and keeps descriptors, and may hang.
static void ask_nvml(struct gpus *found)
{
    struct gpus *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;

    pid_t child = fork();
    if (child == 0) {
        alarm(NVML_SECONDS_MAX);
        list_from_nvml(shared);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    *found = *shared;
    munmap(shared, sizeof *shared);
}

// CUDA takes the start of a UUID too. Its indexes are NVML's where all the GPUs are of one model.
static void find_cpus(struct gpus *gpus, const struct gpus *found)
{
    for (int gpu = 0; gpu < gpus->count; gpu++) {
        const char *name = gpus->names[gpu];
        for (int index = 0; index < found->count; index++)
            if (is_index(name) ? strtol(name, NULL, 10) == index
                               : text_starts_with(found->names[index], name))
                gpus->cpus[gpu] = found->cpus[index];
    }
}

int gpus_detect(struct gpus *gpus, struct resource_list *resources)
{
    int64_t declared = resources_amount(resources, "gpu");
    if (declared > GPUS_MAX * AMOUNT_ONE || (declared > 0 && declared % AMOUNT_ONE != 0))
        return error_set(WEIR_EINVAL, "resources: gpu is a whole number, at most %d", GPUS_MAX);

    char list[GPUS_MAX * 100] = "";
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    text_copy(list, sizeof list, visible ?: "");
    gpus->count = 0;
    read_list(gpus, list);

    static struct gpus found;
    if (declared != 0 && (!visible || gpus->count > 0))
        ask_nvml(&found);
    if (visible)
        find_cpus(gpus, &found);
    else
        *gpus = found;
    if (declared < 0)
        return resources_default(resources, "gpu", gpus->count * AMOUNT_ONE);

    if (visible && gpus->count > 0 && gpus->count < declared / AMOUNT_ONE)
        fprintf(stderr,
                "weir: warning: gpu=%s is more than the %d in CUDA_VISIBLE_DEVICES; tasks will be "
                "given others too\n",
                units_amount(declared).text, gpus->count);

    // Those that are declared and not found get the lowest numbers that are unused.
    for (int index = 0; gpus->count < declared / AMOUNT_ONE; index++) {
        snprintf(list, sizeof list, "%d", index);
        read_list(gpus, list);
    }
    gpus->count = (int)(declared / AMOUNT_ONE);
    return 0;
}
