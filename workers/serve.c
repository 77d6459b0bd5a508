// A worker's life: attach, and then work a shift for each lease until the scheduler retires it. It
// starts out blank, and takes on an identity with its first lease.
#include "base/error.h"
#include "base/fault.h"
#include "base/process.h"
#include "client/nesting.h"
#include "shm/lease.h"
#include "shm/seat.h"
#include "workers/adopt.h"
#include "workers/runners.h"
#include "workers/shift.h"

static int prepare(struct worker *worker, struct runner *runner)
{
    if (worker->entry->identity == IDENTITY_COMMANDS)
        return runner_for_commands(runner);

    static struct identity identity;
    struct fds no_streams;
    int error = worker_describe(worker, 0, &identity, &no_streams);
    error = error ?: adopt_identity(worker, &identity);
    return error ?: runner_for_library(runner, &identity);
}

static bool has_orders(void *context)
{
    const struct worker *worker = context;
    return lease_load(worker->seat).state != LEASE_NONE || worker->entry->retiring;
}

static int serve(struct worker *worker, struct runner *runner)
{
    while (!worker->entry->retiring) {
        union lease lease = lease_load(worker->seat);
        if (lease.state == LEASE_NONE) {
            worker_sleep(worker, has_orders, worker);
            continue;
        }

        // This happens under the lease, since it may use what the lease holds, but before any
        // claim, since it may take long.
        if (lease.state == LEASE_FRESH && !worker->seat->prepared) {
            int error = runner->run ? 0 : prepare(worker, runner);
            if (error) {
                seat_complain(worker->seat, error_detail());
                return error;
            }
            seat_set_prepared(worker->seat);
            FAULT_POINT(worker_prepared);
            worker_call_scheduler(worker);
        }

        if (!shift_work(worker, runner, lease.channel))
            break;
    }
    return 0;
}

int weir_serve(weir_function *function, void *state)
{
    static struct worker worker;
    int error = worker_attach(&worker);
    if (error)
        return error;

    struct runner runner = {0};
    if (function)
        runner_for_function(&runner, function, state);

    nesting_enter_worker(worker.seat);
    worker_open_ring(&worker);
    error = serve(&worker, &runner);

    // Its exit may be slow, or never come. The scheduler sets a limit to it.
    if (!error && worker.fork_depth == process_fork_depth()) {
        seat_leave(worker.seat);
        worker_call_scheduler(&worker);
    }
    return error;
}
