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
#include "scheduler/identities.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/output.h"
#include "scheduler/pool.h"
#include "scheduler/requests.h"
#include "scheduler/settle.h"
#include "scheduler/spawn.h"
#include "scheduler/tasks.h"
#include "shm/bell.h"
#include "shm/lease.h"
#include "shm/seat.h"

#define HANG_UP_NS (300 * MILLISECOND_NS)
#define EXIT_NS (1 * SECOND_NS)

enum { STILLBORN_MAX = 8 };

static struct activity {
    uint64_t tasks_run;
    int64_t active_ns;
    bool known_prepared;
} activities[SEATS_MAX];

// Workers in a row that died before they attached. Past a few, only demand starts more.
static int stillborn;

static void watch(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    activities[worker] = (struct activity){.active_ns = now_ns};
    events_watch(entry->socket, requests_serve_worker, worker);
    output_watch(worker);
}

static worker_id start_one(void)
{
    worker_id worker = TABLE_VACANCY(books->workers);
    if (!worker)
        return 0;

    seat_reset(&board->seats[worker]);
    if (spawn_helper(&books->workers.at[worker], HELPER_WORKER) < 0) {
        log_line("%s", error_detail());
        stillborn++;
        return 0;
    }

    watch(worker);
    books->counters.workers_started++;
    return worker;
}

// It is not on its way out, stopped, or an actor's.
static bool is_staying(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    return entry->fate == WORKER_ALIVE && !entry->retiring && entry->kill_ns == 0 &&
           !entry->is_actor && lease_load(&board->seats[worker]).state != LEASE_SEIZED;
}

static int count_staying(void)
{
    int count = 0;
    FOR_EACH_LIVE(worker, books->workers)
        count += is_staying(worker);
    return count;
}

static void keep_warm(void)
{
    for (int count = count_staying(); count < settings->workers; count++)
        if (books->phase == POOL_ENDED || stillborn >= STILLBORN_MAX || !start_one())
            return;
}

void workers_retire(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    entry->retiring = true;
    entry->kill_ns = entry->kill_ns ?: now_ns + EXIT_NS;
    bell_ring(&board->seats[worker].bell);
    pool_stir();
}

// The idle worker that has been so the longest, or 0.
static worker_id most_idle(bool with_lease)
{
    worker_id best = 0;
    FOR_EACH_LIVE(worker, books->workers) {
        enum lease_state state = lease_load(&board->seats[worker]).state;
        bool idle = books->workers.at[worker].channel ? with_lease && state == LEASE_IDLE
                                                      : state == LEASE_NONE;
        if (idle && is_staying(worker) &&
            (!best || activities[worker].active_ns < activities[best].active_ns))
            best = worker;
    }
    return best;
}

static bool is_free(worker_id worker)
{
    return !books->workers.at[worker].channel && is_staying(worker) &&
           lease_load(&board->seats[worker]).state == LEASE_NONE && !board->seats[worker].leaving;
}

// CUDA reads its list of devices once, so a worker that runs functions keeps its first.
static bool is_warm_for(worker_id worker, const struct channel_key *key)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    return entry->identity == key->identity && !key->actor && is_free(worker) &&
           (key->identity == IDENTITY_COMMANDS ||
            entry->gpu_share == gpu_share(key->needs.of[RESOURCE_GPU]));
}

uint64_t workers_warm_devices(const struct channel_key *key)
{
    int64_t count = howmany(key->needs.of[RESOURCE_GPU], AMOUNT_ONE);
    if (count == 0 || key->identity == IDENTITY_COMMANDS)
        return 0;

    FOR_EACH_LIVE(worker, books->workers)
        if (is_warm_for(worker, key) &&
            __builtin_popcountll(books->workers.at[worker].devices) == count)
            return books->workers.at[worker].devices;
    return 0;
}

static worker_id find_free(const struct channel_key *key, uint64_t devices)
{
    worker_id blank = 0;
    FOR_EACH_LIVE(worker, books->workers) {
        const struct worker_entry *entry = &books->workers.at[worker];
        if (is_warm_for(worker, key) &&
            (key->identity == IDENTITY_COMMANDS || entry->devices == devices))
            return worker;
        if (!blank && !entry->identity && is_free(worker))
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

    struct worker_entry *entry = &books->workers.at[worker];
    entry->devices = devices;
    entry->gpu_share = gpu_share(key->needs.of[RESOURCE_GPU]);
    entry->actor_deaths = books->actors.at[key->actor].deaths;
    entry->is_actor = key->actor != 0;
    entry->evicted = false;
    entry->identity = key->identity;
    activities[worker].active_ns = now_ns;
    return worker;
}

void workers_kill(worker_id worker)
{
    books->workers.at[worker].kill_ns = now_ns;
    process_signal(books->workers.at[worker].pidfd, SIGKILL);
    pool_stir();
}

void workers_terminate(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    if (entry->kill_ns)
        return;

    process_signal(entry->pidfd, SIGTERM);
    entry->kill_ns = time_after(now_ns, settings->grace);
    pool_stir();
}

static void describe_death(worker_id worker, char text[MESSAGE_SIZE])
{
    const struct worker_entry *entry = &books->workers.at[worker];
    int length = snprintf(text, MESSAGE_SIZE, "worker %d %s", entry->pid,
                          process_ending(entry->wait_status).text);

    const char *last_line = output_last_line(worker);
    if (*last_line)
        snprintf(text + length, MESSAGE_SIZE - length, "; its last output: %s", last_line);
}

static const char *complaint_of(worker_id worker)
{
    static char complaint[MESSAGE_SIZE];
    return memcpy(complaint, board->seats[worker].complaint, sizeof complaint - 1);
}

static void blame_identity(worker_id worker, const char *death)
{
    const char *complaint = complaint_of(worker);
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "during set-up, %.900s", death);
    identities_note_failure(books->workers.at[worker].identity, *complaint != '\0',
                            *complaint ? complaint : message);
}

// Each step is safe to repeat, up to the one that vacates the seat.
static void bury(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    const struct seat *seat = &board->seats[worker];

    char death[MESSAGE_SIZE];
    output_drain(worker);
    describe_death(worker, death);

    bool expected = entry->kill_ns != 0 || (entry->wait_status == 0 && seat->prepared);
    bool had_task = settle_worker(
        worker, WIFSIGNALED(entry->wait_status) ? WTERMSIG(entry->wait_status) : 0, death);
    if (entry->channel && !seat->prepared && entry->kill_ns == 0)
        blame_identity(worker, death);
    else if (!expected || (had_task && entry->kill_ns == 0))
        log_line("%s", death);

    actors_note_death(entry, *seat->complaint ? complaint_of(worker) : death);
    leases_bequeath(worker);
    FAULT_POINT(worker_buried);
    spawn_vacate(&books->workers.at[worker]);

    // Leases may have been waiting for its GPUs.
    FOR_EACH_LIVE(other, books->workers)
        if (books->workers.at[other].promised)
            leases_check(other);

    stillborn = seat->wakeups == WAKEUPS_UNKNOWN ? stillborn + 1 : 0;
    books->counters.workers_lost += !expected;
    books->counters.tasks_run += seat->tasks_run;
    catalog_loosen();
    keep_warm();
}

void workers_check(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    if (entry->fate == WORKER_GONE) {
        bury(worker);
        return;
    }

    // One that a dead scheduler chose for an actor and never gave a lease is of no use either.
    if ((board->seats[worker].leaving || (entry->is_actor && !entry->channel)) && !entry->kill_ns) {
        workers_retire(worker);
        if (entry->channel)
            demand_touch(entry->channel);
    }

    if (board->seats[worker].prepared && !activities[worker].known_prepared) {
        activities[worker].known_prepared = true;
        identities_note_success(entry->identity);
        if (entry->channel)
            demand_touch(entry->channel);
    }
    leases_check(worker);
}

void workers_start(void)
{
    FOR_EACH_LIVE(worker, books->workers) {
        // The last scheduler may have died at any point of starting it.
        if (spawn_resume(&books->workers.at[worker]))
            watch(worker);
        else
            spawn_vacate(&books->workers.at[worker]);
    }
    keep_warm();
}

static void limit_setup(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    if (!entry->channel || board->seats[worker].prepared || entry->kill_ns ||
        now_ns - entry->granted_ns < settings->setup_timeout)
        return;

    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message,
             "worker %d had not finished its set-up after %s (see the "
             "setting setup_timeout)",
             entry->pid, units_duration(settings->setup_timeout).text);
    identities_note_failure(entry->identity, true, message);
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

    FOR_EACH_LIVE(worker, books->workers) {
        workers_check(worker);
        const struct worker_entry *entry = &books->workers.at[worker];
        const struct seat *seat = &board->seats[worker];
        if (!entry->live)
            continue;

        struct activity *activity = &activities[worker];
        if (activity->tasks_run != seat->tasks_run)
            activity->active_ns = now_ns;
        activity->tasks_run = seat->tasks_run;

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
    FOR_EACH_LIVE(worker, books->workers) {
        any = true;
        if (!books->workers.at[worker].retiring) {
            leases_evict(worker, WEIR_CANCELLED);
            workers_retire(worker);
        }
    }
    return any;
}

void workers_kill_all(void)
{
    // SIGHUP lets each one kill its own descendants first.
    FOR_EACH_LIVE(worker, books->workers) {
        process_signal(books->workers.at[worker].pidfd, SIGHUP);
        process_signal(books->workers.at[worker].pidfd, SIGCONT);
    }

    int64_t end_ns = clock_now_ns() + HANG_UP_NS;
    FOR_EACH_LIVE(worker, books->workers) {
        struct pollfd exit = {.fd = books->workers.at[worker].pidfd, .events = POLLIN};
        poll(&exit, exit.fd >= 0,
             exit.fd < 0 ? 0 : (int)(MAX(end_ns - clock_now_ns(), 0) / MILLISECOND_NS));
        process_signal(exit.fd, SIGKILL);
    }
}
