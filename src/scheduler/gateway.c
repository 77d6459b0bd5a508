#include "scheduler/gateway.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "scheduler/events.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "scheduler/requests.h"
#include "scheduler/spawn.h"
#include "scheduler/spills.h"
#include "shm/doorbell.h"
#include "shm/gateway_slot.h"

#define STUCK_NS (10 * SECOND_NS) // beyond the time in which its peers give it up
#define FAREWELL_NS SECOND_NS
#define HEALTHY_NS SECOND_NS
#define REST_FIRST_NS (10 * MILLISECOND_NS)

enum { REST_DOUBLINGS_MAX = 9, FIRST_FAILURES_MAX = 3 };

static int64_t rest_until_ns;
static int failures; // in a row

// It writes whole lines, each shorter than a pipe's atomic size.
static bool log_output(void)
{
    static char text[64 * KIB];
    ssize_t size = read(control->gateway.output, text, sizeof text);
    if (size == 0)
        events_forget(control->gateway.output);

    for (const char *line = text, *end = text + MAX(size, 0); line < end;) {
        const char *newline = memchr(line, '\n', end - line) ?: end;
        log_buffer("gateway: ", line, newline - line);
        line = newline + 1;
    }
    log_flush();
    return size > 0;
}

static void on_output(uint16_t unused)
{
    (void)unused;
    log_output();
}

static void watch(void)
{
    events_watch(control->gateway.socket, requests_serve_gateway, 0);
    events_watch(control->gateway.output, on_output, 0);
}

void gateway_start(void)
{
    if (control->gateway.live && spawn_resume(&control->gateway))
        watch();
    else if (control->gateway.live)
        spawn_vacate(&control->gateway);
}

static void rest(void)
{
    rest_until_ns = now_ns + (REST_FIRST_NS << failures);
    failures = MIN(failures + 1, REST_DOUBLINGS_MAX);

    // Whoever started the pool is waiting to hear why.
    struct gateway_slot *gateway_slot = &shared->gateway_slot;
    if (!gateway_slot->has_joined && !*gateway_slot->remark && failures >= FIRST_FAILURES_MAX)
        snprintf(gateway_slot->remark, sizeof gateway_slot->remark, "%.900s does not run",
                 setup->helper_paths[HELPER_GATEWAY]);
    if (!gateway_slot->has_joined && *gateway_slot->remark)
        pool_stop(false);
}

static void launch(void)
{
    shared->gateway_slot.pulse_ns = now_ns;
    if (spawn_helper(&control->gateway, HELPER_GATEWAY) == 0) {
        control->gateway.granted_ns = now_ns;
        watch();
        return;
    }
    log_line("%s", error_detail());
    rest();
}

// Each step is safe to repeat, up to the one that vacates its entry.
static void bury(void)
{
    const struct worker_entry *entry = &control->gateway;
    while (log_output())
        continue;
    spills_settle();

    int status = entry->wait_status;
    if (control->phase != POOL_ENDED) {
        log_line("the gateway %s", process_ending(status).text);
        control->counters.gateway_restarts++;
    }

    if (status == SIGKILL || now_ns - entry->granted_ns > HEALTHY_NS)
        failures = 0;
    spawn_vacate(&control->gateway);
    rest();
}

bool gateway_check(void)
{
    const struct worker_entry *entry = &control->gateway;
    if (!control_is_clustered(control))
        return false;

    if (entry->live && entry->fate == WORKER_GONE)
        bury();
    if (!entry->live && control->phase != POOL_ENDED && now_ns >= rest_until_ns)
        launch();

    int64_t due_ns = time_after(shared->gateway_slot.pulse_ns, settings->node_timeout + STUCK_NS);
    if (entry->live && now_ns >= (entry->kill_ns ?: due_ns))
        process_signal(entry->pidfd, SIGKILL);
    return !entry->live || entry->kill_ns || shared->gateway_slot.is_busy;
}

// It sees that the pool has ended, says goodbye to its peers, and exits.
bool gateway_dismiss(void)
{
    struct worker_entry *entry = &control->gateway;
    if (entry->live && !entry->kill_ns) {
        entry->kill_ns = now_ns + FAREWELL_NS;
        doorbell_ring(segment, DOORBELL_GATEWAY);
    }
    return entry->live;
}
