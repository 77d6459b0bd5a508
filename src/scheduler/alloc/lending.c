#include "scheduler/alloc/lending.h"

#include "base/id_set.h"
#include "scheduler/state/clients.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "scheduler/tasks/lookup.h"

worker_id lending_worker(client_id client)
{
    const struct client_slot *slot = clients_slot(client);
    if (!clients_is_present(client) || slot->blocked == 0)
        return 0;

    worker_id worker = lookup_worker(slot->parent);
    return leases_channel(worker) ? worker : 0;
}

void lending_update(void)
{
    struct id_set lenders = {0};
    FOR_EACH_CLIENT(client)
        id_set_add(&lenders, lending_worker(client));
    FOR_EACH_WORKER(worker)
        leases_set_lending(worker, id_set_has(&lenders, worker));
}
