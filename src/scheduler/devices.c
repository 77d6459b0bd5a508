#include "scheduler/devices.h"

#include "scheduler/pool.h"
#include "scheduler/workers.h"

struct residents {
    int64_t share;
    int64_t staying_share;
    worker_id spare; // the one without a lease that had its last the longest ago
};

static struct residents count_residents(int gpu)
{
    struct residents residents = {0};
    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_entry *entry = &control->workers.at[worker];
        if (!(entry->devices >> gpu & 1) ||
            (!entry->channel && entry->runtime_env == RUNTIME_ENV_COMMANDS))
            continue;

        residents.share += entry->gpu_share;
        residents.staying_share += entry->kill_ns ? 0 : entry->gpu_share;
        if (!entry->channel && !entry->kill_ns &&
            (!residents.spare ||
             entry->granted_ns < control->workers.at[residents.spare].granted_ns))
            residents.spare = worker;
    }
    return residents;
}

bool devices_make_room(worker_id worker)
{
    bool has_room = true;
    for (uint64_t devices = control->workers.at[worker].devices; devices; devices &= devices - 1) {
        struct residents residents;
        while ((residents = count_residents(__builtin_ctzll(devices))).staying_share > AMOUNT_ONE &&
               residents.spare)
            workers_retire(residents.spare);
        has_room &= residents.share <= AMOUNT_ONE;
    }
    return has_room;
}
