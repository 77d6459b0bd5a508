#include "scheduler/lending.h"

#include "scheduler/pool.h"
#include "scheduler/tasks.h"

static bool is_touched;

worker_id lending_worker(client_id client)
{
    const struct desk *desk = &board->desks[client];
    if (books->clients.at[client].phase != CLIENT_CONNECTED || desk->blocked == 0)
        return 0;

    worker_id worker = tasks_worker(desk->parent);
    return books->workers.at[worker].channel ? worker : 0;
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
    bool lends[SEATS_MAX] = {0};
    FOR_EACH_LIVE(client, books->clients)
        lends[lending_worker(client)] = true;
    FOR_EACH_LIVE(worker, books->workers) {
        books->workers.at[worker].lends = lends[worker];
        if (books->workers.at[worker].channel)
            policy_lease_lends(policy, worker, lends[worker]);
    }
}
