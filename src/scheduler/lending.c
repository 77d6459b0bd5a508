#include "scheduler/lending.h"

#include "scheduler/pool.h"
#include "scheduler/tasks.h"

static bool is_touched;

worker_id lending_worker(client_id client)
{
    const struct client_slot *slot = &shared->client_slots[client];
    if (control->clients.at[client].phase != CLIENT_CONNECTED || slot->blocked == 0)
        return 0;

    worker_id worker = tasks_worker(slot->parent);
    return control->workers.at[worker].channel ? worker : 0;
}

void lending_touch(void)
{
    is_touched = true;
}

void lending_update(void)
{
    if (!is_touched)
        return;

    is_touched = false;
    bool lends[WORKER_SLOTS_MAX] = {0};
    FOR_EACH_LIVE(client, control->clients)
        lends[lending_worker(client)] = true;
    FOR_EACH_LIVE(worker, control->workers) {
        control->workers.at[worker].lends = lends[worker];
        if (control->workers.at[worker].channel)
            policy_lease_lends(policy, worker, lends[worker]);
    }
}
