// The scheduler's loop. Each step handles events, looks at what the flags point to, and lets the
// policy act. While anything is going on it also ticks, which looks at everything, and so makes
// good whatever a dead or stopped process left unsaid. When nothing is, it sleeps with no timer at
// all.
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "scheduler/catalog.h"
#include "scheduler/clients.h"
#include "scheduler/deadlocks.h"
#include "scheduler/demand.h"
#include "scheduler/dependencies.h"
#include "scheduler/detached.h"
#include "scheduler/events.h"
#include "scheduler/gateway.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/pressure.h"
#include "scheduler/returns.h"
#include "scheduler/spills.h"
#include "scheduler/strays.h"
#include "scheduler/tasks.h"
#include "scheduler/workers.h"
#include "shm/doorbell.h"
#include "shm/gateway_slot.h"

#define QUIET_NS (400 * MILLISECOND_NS) // of nothing, before the ticks stop
#define GATEWAY_CHECK_NS SECOND_NS
#define TRIM_INTERVAL_NS SECOND_NS
#define WARM_SIZE (256 * MIB) // of freed memory that an active pool keeps

const struct pool_setup *setup;
const struct settings *settings;
const struct segment *segment;
struct control *control;
struct shared *shared;
struct policy *policy;
int64_t now_ns;

static int64_t stirred_ns;
static int64_t next_tick_ns;
static int64_t next_trim_ns;
static int drained_ticks;

void pool_stir(void)
{
    stirred_ns = now_ns;
    if (control->dormant) {
        control->dormant = false;
        next_tick_ns = time_after(now_ns, settings->tick);
    }
}

void pool_stop(bool drain)
{
    // The keeper may be ending the pool too.
    enum pool_phase open = POOL_OPEN;
    if (drain)
        atomic_compare_exchange_strong(&control->phase, &open, POOL_DRAINING);
    else
        control->phase = POOL_ENDED;
    pool_stir();
}

static void on_doorbell(uint16_t unused)
{
    (void)unused;
    doorbell_listen(segment, DOORBELL_SCHEDULER);
    pool_stir();
}

static void on_keeper_death(uint16_t unused)
{
    (void)unused;
    control->phase = POOL_ENDED;
    clients_wake_all();
    folder_remove(&setup->folder);
    workers_kill_all();
    _exit(EXIT_SUCCESS);
}

static void on_wanted_channel(uint16_t channel)
{
    if (control->channels.at[channel].live)
        demand_heard(channel);
}

static void on_calling_worker(uint16_t worker)
{
    if (worker == GATEWAY_FLAG && gateway_check())
        pool_stir();
    if (worker < WORKER_SLOTS_MAX && control->workers.at[worker].live)
        workers_check(worker);
}

static void on_calling_client(uint16_t client)
{
    if (client < CLIENTS_MAX)
        clients_check(client);
}

static bool has_work(void)
{
    FOR_EACH_LIVE(channel, control->channels)
        if (demand_backlog(channel) > 0)
            return true;
    FOR_EACH_LIVE(worker, control->workers)
        if (tasks_in_hand(worker))
            return true;
    return shared->gateway_slot.is_busy || dependencies_sweep();
}

// Returns whether anything is going on.
static bool look_at_everything(void)
{
    tasks_tick();
    pressure_tick();
    deadlocks_tick();
    bool active = demand_tick();

    // While the backlogs are fresh. One quiet tick may have caught a task between two hands.
    drained_ticks = control->phase == POOL_DRAINING && !has_work() ? drained_ticks + 1 : 0;

    active |= leases_tick();
    active |= workers_tick();
    active |= clients_tick();
    active |= gateway_check();
    policy_tick(policy, now_ns);
    catalog_sweep();

    if (drained_ticks >= 2)
        pool_stop(false);
    return active || control->phase != POOL_OPEN;
}

static void tick(void)
{
    // The flag goes up before the look. Whoever acts too late to be seen will see it, and ring.
    bool quiet = now_ns - stirred_ns >= QUIET_NS;
    control->dormant = quiet;
    doorbell_listen(segment, DOORBELL_SCHEDULER);
    if (look_at_everything())
        pool_stir();

    if (control->dormant)
        dependencies_sweep();
    if (control->dormant || now_ns >= next_trim_ns) {
        memory_trim(control->dormant ? 0 : WARM_SIZE);
        next_trim_ns = now_ns + TRIM_INTERVAL_NS;
    }
    next_tick_ns =
        control->dormant ? workers_next_retirement_ns() : time_after(now_ns, settings->tick);
    if (control_is_clustered(control))
        next_tick_ns = MIN(next_tick_ns, now_ns + GATEWAY_CHECK_NS);
}

// Returns false if it left something to be done at once.
static bool step(void)
{
    if (now_ns >= next_tick_ns)
        tick();

    flags_take(&shared->calling_workers, on_calling_worker);
    flags_take(&shared->calling_clients, on_calling_client);
    flags_take(&shared->wanted_channels, on_wanted_channel);
    bool done = strays_read_completions();
    if (!leases_schedule())
        return false;

    spills_publish();
    return done;
}

// Each module rebuilds what it derives from the control region, after those that it builds on.
static bool start(void)
{
    struct policy_settings rules = {
        .quantum_ns = settings->quantum,
        .starvation_limit_ns = settings->starvation_limit,
        .cap_backoff_ns = settings->cap_backoff,
        .cap_backoff_max_ns = settings->cap_backoff_max,
        .min_runtime_ns = settings->min_runtime,
        .victim_order = settings->victim_order,
    };
    policy = policy_create(&rules, &control->totals);
    if (!policy || !events_open() || !memory_start() || !returns_start() || !dependencies_start())
        return false;

    catalog_start();
    leases_start();
    if (!detached_start())
        return false;

    strays_start();
    workers_start();
    gateway_start();
    clients_start();
    events_watch(segment->doorbells[DOORBELL_SCHEDULER], on_doorbell, 0);
    events_watch(setup->keeper_pidfd, on_keeper_death, 0);

    // The flags that the last scheduler took are lost, so begin with a tick.
    pool_stir();
    next_tick_ns = now_ns;
    return true;
}

int scheduler_run(const struct pool_setup *given)
{
    setup = given;
    settings = &given->settings;
    segment = &given->segment;
    control = segment->control;
    shared = segment->shared;
    now_ns = clock_now_ns();

    if (!start()) {
        log_line("the scheduler cannot start: %m");
        return EXIT_FAILURE;
    }

    for (;;) {
        bool done = step();
        if (control->phase == POOL_ENDED) {
            clients_wake_all();
            bool has_gateway = gateway_dismiss();
            if (!workers_dismiss_all() && !has_gateway)
                return EXIT_SUCCESS;
        }

        int64_t left_ns = next_tick_ns == NEVER_NS ? NEVER_NS : next_tick_ns - clock_now_ns();
        events_wait(done ? MAX(left_ns, 0) : 0);
        now_ns = clock_now_ns();
        events_dispatch();
    }
}

static void list_process_fds(const struct worker_entry *entry, void (*visit)(int fd))
{
    visit(entry->socket);
    visit(entry->pidfd);
    visit(entry->output);
}

void scheduler_list_fds(const struct control *in, void (*visit)(int fd))
{
    FOR_EACH_LIVE(runtime_env, in->runtime_envs)
        visit(in->runtime_envs.at[runtime_env].fd);

    FOR_EACH_LIVE(queue, in->queues)
        for (int i = 0; i < 3; i++)
            visit(in->queues.at[queue].streams[i]);

    FOR_EACH_LIVE(client, in->clients) {
        visit(in->clients.at[client].socket);
        visit(in->clients.at[client].pidfd);
        visit(in->clients.at[client].poll_fd);
    }

    FOR_EACH_LIVE(worker, in->workers)
        list_process_fds(&in->workers.at[worker], visit);
    if (in->gateway.live)
        list_process_fds(&in->gateway, visit);
}
