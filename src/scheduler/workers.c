#include "scheduler/workers.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fault.h"
#include "base/process.h"
#include "scheduler/actors.h"
#include "scheduler/catalog.h"
#include "scheduler/demand.h"
#include "scheduler/events.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/output.h"
#include "scheduler/pool.h"
#include "scheduler/requests.h"
#include "scheduler/runtime_envs.h"
#include "scheduler/settle.h"
#include "scheduler/spawn.h"
#include "scheduler/tasks.h"
#include "shm/eventcount.h"
#include "shm/lease.h"
#include "shm/worker_slot.h"

#define HANG_UP_NS (300 * MILLISECOND_NS)
#define EXIT_NS (1 * SECOND_NS)

enum { STILLBORN_MAX = 8 };

static struct activity {
    uint64_t tasks_run;
    int64_t active_ns;
    bool known_prepared;
} activities[WORKER_SLOTS_MAX];

// Workers in a row that died before they attached. Past a few, only demand starts more.
static int stillborn;

static void watch(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    activities[worker] = (struct activity){.active_ns = now_ns};
    events_watch(entry->socket, requests_serve_worker, worker);
    output_watch(worker);
}

static worker_id start_one(void)
{
    worker_id worker = TABLE_VACANCY(control->workers);
    if (!worker)
        return 0;

    worker_slot_reset(&shared->worker_slots[worker]);
    if (spawn_helper(&control->workers.at[worker], HELPER_WORKER) < 0) {
        log_line("%s", error_detail());
        stillborn++;
        return 0;
    }

    watch(worker);
    control->counters.workers_started++;
    return worker;
}

// It is not on its way out, stopped, or an actor's.
static bool is_staying(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    return entry->fate == WORKER_ALIVE && !entry->retiring && entry->kill_ns == 0 &&
           !entry->is_actor && lease_load(&shared->worker_slots[worker]).state != LEASE_SEIZED;
}

static int count_staying(void)
{
    int count = 0;
    FOR_EACH_LIVE(worker, control->workers)
        count += is_staying(worker);
    return count;
}

static void keep_warm(void)
{
    for (int count = count_staying(); count < settings->workers; count++)
        if (control->phase == POOL_ENDED || stillborn >= STILLBORN_MAX || !start_one())
            return;
}

void workers_retire(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    entry->retiring = true;
    entry->kill_ns = entry->kill_ns ?: now_ns + EXIT_NS;
    eventcount_notify(&shared->worker_slots[worker].eventcount);
    pool_stir();
}

// The idle worker that has been so the longest, or 0.
static worker_id most_idle(bool with_lease)
{
    worker_id best = 0;
    FOR_EACH_LIVE(worker, control->workers) {
        enum lease_state state = lease_load(&shared->worker_slots[worker]).state;
        bool idle = control->workers.at[worker].channel ? with_lease && state == LEASE_IDLE
                                                        : state == LEASE_NONE;
        if (idle && is_staying(worker) &&
            (!best || activities[worker].active_ns < activities[best].active_ns))
            best = worker;
    }
    return best;
}

static bool is_free(worker_id worker)
{
    return !control->workers.at[worker].channel && is_staying(worker) &&
           lease_load(&shared->worker_slots[worker]).state == LEASE_NONE &&
           !shared->worker_slots[worker].leaving;
}

// CUDA reads its list of devices once, so a worker that runs functions keeps its first.
static bool is_warm_for(worker_id worker, const struct channel_key *key)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    return entry->runtime_env == key->as.work.runtime_env && !channel_actor(key) &&
           is_free(worker) &&
           (key->as.work.runtime_env == RUNTIME_ENV_COMMANDS ||
            entry->gpu_share == gpu_share(key->needs.of[RESOURCE_GPU]));
}

uint64_t workers_warm_devices(const struct channel_key *key)
{
    int64_t count = howmany(key->needs.of[RESOURCE_GPU], AMOUNT_ONE);
    if (count == 0 || key->as.work.runtime_env == RUNTIME_ENV_COMMANDS)
        return 0;

    FOR_EACH_LIVE(worker, control->workers)
        if (is_warm_for(worker, key) &&
            __builtin_popcountll(control->workers.at[worker].devices) == count)
            return control->workers.at[worker].devices;
    return 0;
}

static worker_id find_free(const struct channel_key *key, uint64_t devices)
{
    worker_id blank = 0;
    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_entry *entry = &control->workers.at[worker];
        if (is_warm_for(worker, key) &&
            (key->as.work.runtime_env == RUNTIME_ENV_COMMANDS || entry->devices == devices))
            return worker;
        if (!blank && !entry->runtime_env && is_free(worker))
            blank = worker;
    }
    return blank;
}

worker_id workers_provide(const struct channel_key *key, uint64_t devices)
{
    worker_id worker = find_free(key, devices);
    worker_id spare = !worker && count_staying() >= settings->workers_max ? most_idle(false) : 0;
    if (spare)
        workers_retire(spare);
    if (!worker && !(worker = start_one()))
        return 0;

    struct worker_entry *entry = &control->workers.at[worker];
    entry->devices = devices;
    entry->gpu_share = gpu_share(key->needs.of[RESOURCE_GPU]);
    entry->actor_deaths = control->actors.at[channel_actor(key)].deaths;
    entry->is_actor = channel_actor(key) != 0;
    entry->evicted = false;
    entry->runtime_env = key->as.work.runtime_env;
    activities[worker].active_ns = now_ns;
    return worker;
}

void workers_kill(worker_id worker)
{
    control->workers.at[worker].kill_ns = now_ns;
    process_signal(control->workers.at[worker].pidfd, SIGKILL);
    pool_stir();
}

void workers_terminate(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    if (entry->kill_ns)
        return;

    process_signal(entry->pidfd, SIGTERM);
    entry->kill_ns = time_after(now_ns, settings->grace);
    pool_stir();
}

static void describe_death(worker_id worker, char text[MESSAGE_SIZE])
{
    const struct worker_entry *entry = &control->workers.at[worker];
    int length = snprintf(text, MESSAGE_SIZE, "worker %d %s", entry->pid,
                          process_ending(entry->wait_status).text);

    const char *last_line = output_last_line(worker);
    if (*last_line)
        snprintf(text + length, MESSAGE_SIZE - length, "; its last output: %s", last_line);
}

static const char *setup_error_of(worker_id worker)
{
    static char setup_error[MESSAGE_SIZE];
    return memcpy(setup_error, shared->worker_slots[worker].setup_error, sizeof setup_error - 1);
}

static void blame_runtime_env(worker_id worker, const char *death)
{
    const char *setup_error = setup_error_of(worker);
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "during set-up, %.900s", death);
    runtime_envs_note_failure(control->workers.at[worker].runtime_env, *setup_error != '\0',
                              *setup_error ? setup_error : message);
}

// Each step is safe to repeat, up to the one that vacates the worker slot.
static void bury(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    const struct worker_slot *slot = &shared->worker_slots[worker];

    char death[MESSAGE_SIZE];
    output_drain(worker);
    describe_death(worker, death);

    bool expected = entry->kill_ns != 0 || (entry->wait_status == 0 && slot->prepared);
    bool had_task = settle_worker(
        worker, WIFSIGNALED(entry->wait_status) ? WTERMSIG(entry->wait_status) : 0, death);
    if (entry->channel && !slot->prepared && entry->kill_ns == 0)
        blame_runtime_env(worker, death);
    else if (!expected || (had_task && entry->kill_ns == 0))
        log_line("%s", death);

    actors_note_death(entry, *slot->setup_error ? setup_error_of(worker) : death);
    leases_bequeath(worker);
    FAULT_POINT(worker_buried);
    spawn_vacate(&control->workers.at[worker]);

    // Leases may have been waiting for its GPUs.
    FOR_EACH_LIVE(other, control->workers)
        if (control->workers.at[other].promised)
            leases_check(other);

    stillborn = slot->wakeups == WAKEUPS_UNKNOWN ? stillborn + 1 : 0;
    control->counters.workers_lost += !expected;
    control->counters.tasks_run += slot->tasks_run;
    catalog_loosen();
    keep_warm();
}

void workers_check(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    if (entry->fate == WORKER_GONE) {
        bury(worker);
        return;
    }

    // One that a dead scheduler chose for an actor and never gave a lease is of no use either.
    if ((shared->worker_slots[worker].leaving || (entry->is_actor && !entry->channel)) &&
        !entry->kill_ns) {
        workers_retire(worker);
        if (entry->channel)
            demand_touch(entry->channel);
    }

    if (shared->worker_slots[worker].prepared && !activities[worker].known_prepared) {
        activities[worker].known_prepared = true;
        runtime_envs_note_success(entry->runtime_env);
        if (entry->channel)
            demand_touch(entry->channel);
    }
    leases_check(worker);
}

void workers_start(void)
{
    FOR_EACH_LIVE(worker, control->workers) {
        // The last scheduler may have died at any point of starting it.
        if (spawn_resume(&control->workers.at[worker]))
            watch(worker);
        else
            spawn_vacate(&control->workers.at[worker]);
    }
    keep_warm();
}

static void limit_setup(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    if (!entry->channel || shared->worker_slots[worker].prepared || entry->kill_ns ||
        now_ns - entry->granted_ns < settings->setup_timeout)
        return;

    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message,
             "worker %d had not finished its set-up after %s (see the "
             "setting setup_timeout)",
             entry->pid, units_duration(settings->setup_timeout).text);
    runtime_envs_note_failure(entry->runtime_env, true, message);
    workers_kill(worker);
    demand_touch(entry->channel);
}

int64_t workers_next_retirement_ns(void)
{
    worker_id worker = count_staying() > settings->workers ? most_idle(true) : 0;
    return worker ? time_after(activities[worker].active_ns, settings->idle_timeout) : NEVER_NS;
}

bool workers_tick(void)
{
    bool active = false;

    FOR_EACH_LIVE(worker, control->workers) {
        workers_check(worker);
        const struct worker_entry *entry = &control->workers.at[worker];
        const struct worker_slot *slot = &shared->worker_slots[worker];
        if (!entry->live)
            continue;

        struct activity *activity = &activities[worker];
        if (activity->tasks_run != slot->tasks_run)
            activity->active_ns = now_ns;
        activity->tasks_run = slot->tasks_run;

        limit_setup(worker);
        if (entry->kill_ns && now_ns >= entry->kill_ns)
            process_signal(entry->pidfd, SIGKILL);
        active |= entry->kill_ns != 0;
    }

    for (worker_id worker; workers_next_retirement_ns() <= now_ns && (worker = most_idle(true));) {
        if (!leases_reclaim(worker))
            break;
        workers_retire(worker);
        active = true;
    }
    return active;
}

bool workers_dismiss_all(void)
{
    bool any = false;
    FOR_EACH_LIVE(worker, control->workers) {
        any = true;
        if (!control->workers.at[worker].retiring) {
            leases_evict(worker, WEIR_CANCELLED);
            workers_retire(worker);
        }
    }
    return any;
}

void workers_kill_all(void)
{
    // SIGHUP lets each one kill its own descendants first.
    FOR_EACH_LIVE(worker, control->workers) {
        process_signal(control->workers.at[worker].pidfd, SIGHUP);
        process_signal(control->workers.at[worker].pidfd, SIGCONT);
    }

    int64_t end_ns = clock_now_ns() + HANG_UP_NS;
    FOR_EACH_LIVE(worker, control->workers) {
        struct pollfd exit = {.fd = control->workers.at[worker].pidfd, .events = POLLIN};
        poll(&exit, exit.fd >= 0,
             exit.fd < 0 ? 0 : (int)(MAX(end_ns - clock_now_ns(), 0) / MILLISECOND_NS));
        process_signal(exit.fd, SIGKILL);
    }
}
