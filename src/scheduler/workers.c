#include "scheduler/workers.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fault.h"
#include "base/process.h"
#include "scheduler/catalog.h"
#include "scheduler/demand.h"
#include "scheduler/events.h"
#include "scheduler/identities.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/output.h"
#include "scheduler/pool.h"
#include "scheduler/requests.h"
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
    if (spawn_worker(&books->workers.at[worker]) < 0) {
        log_line("%s", error_detail());
        stillborn++;
        return 0;
    }

    watch(worker);
    books->counters.workers_started++;
    return worker;
}

// It is neither on its way out, nor stopped.
static bool is_staying(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    return entry->fate == WORKER_ALIVE && !entry->retiring && entry->kill_ns == 0 &&
           lease_load(&board->seats[worker]).state != LEASE_SEIZED;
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

static void retire(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    entry->retiring = true;
    entry->kill_ns = now_ns + EXIT_NS;
    bell_ring(&board->seats[worker].bell);
}

// The idle worker that has been so the longest, a blank one before any; or 0.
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

static worker_id find_free(identity_id identity)
{
    FOR_EACH_LIVE(worker, books->workers) {
        const struct worker_entry *entry = &books->workers.at[worker];
        if (entry->identity == identity && !entry->channel && is_staying(worker) &&
            lease_load(&board->seats[worker]).state == LEASE_NONE)
            return worker;
    }
    return 0;
}

worker_id workers_provide(identity_id identity)
{
    worker_id worker = find_free(identity) ?: find_free(0);
    if (!worker) {
        worker_id spare = count_staying() >= settings->workers_max ? most_idle(false) : 0;
        if (spare)
            retire(spare);
        worker = start_one();
    }

    if (worker) {
        books->workers.at[worker].identity = identity;
        activities[worker].active_ns = now_ns;
    }
    return worker;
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
    int status = entry->wait_status;
    int length = WIFSIGNALED(status)
                     ? snprintf(text, MESSAGE_SIZE, "worker %d was killed by signal %d (%s)",
                                entry->pid, WTERMSIG(status), strsignal(WTERMSIG(status)))
                     : snprintf(text, MESSAGE_SIZE, "worker %d exited with status %d", entry->pid,
                                WEXITSTATUS(status));

    const char *last_line = output_last_line(worker);
    if (*last_line)
        snprintf(text + length, MESSAGE_SIZE - length, "; its last output: %s", last_line);
}

static void blame_identity(worker_id worker, const char *death)
{
    const char *complaint = board->seats[worker].complaint;
    char message[MESSAGE_SIZE];
    if (*complaint)
        snprintf(message, sizeof message, "%.*s", MESSAGE_SIZE - 1, complaint);
    else
        snprintf(message, sizeof message, "during set-up, %.900s", death);

    identities_note_failure(books->workers.at[worker].identity, *complaint != '\0', message);
}

static void vacate(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    entry->live = false;
    events_close(&entry->socket);
    events_close(&entry->output);
    events_close(&entry->pidfd);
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
    bool had_task = tasks_settle(
        worker, WIFSIGNALED(entry->wait_status) ? WTERMSIG(entry->wait_status) : 0, death);
    if (entry->channel && !seat->prepared && entry->kill_ns == 0)
        blame_identity(worker, death);
    else if (!expected || (had_task && entry->kill_ns == 0))
        log_line("%s", death);

    leases_end(worker);
    FAULT_POINT(worker_buried);
    vacate(worker);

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
            vacate(worker);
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
    entry->kill_ns = now_ns;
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
        retire(worker);
        active = true;
    }
    return active;
}

bool workers_dismiss_all(void)
{
    bool any = false;
    FOR_EACH_LIVE(worker, books->workers) {
        struct worker_entry *entry = &books->workers.at[worker];
        any = true;
        if (entry->retiring)
            continue;

        // After this it starts no task, so the one that it has is its last.
        lease_seize(&board->seats[worker]);
        weir_task id = seat_task(segment, worker, &(union task_state){0});
        if (id)
            tasks_cancel(id);
        else if (!board->seats[worker].prepared)
            process_signal(entry->pidfd, SIGKILL);

        int64_t kill_ns = entry->kill_ns;
        retire(worker);
        entry->kill_ns = kill_ns ?: entry->kill_ns;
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
