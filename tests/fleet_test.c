// The policy between hosts in a seeded simulation of many nodes, a millisecond at a time. Origins
// see the others only through heartbeats, which are a trip old when they come and age from there.
#include "policy/spill.h"
#include "tests/support/support.h"

enum {
    NODE_CPUS = 4,
    HEARTBEAT_MS = 100,
    LOOKS_PER_BEAT = 4,
    START_TIMEOUT_MS = 50,
    LINE_MAX_TASKS = 256,
    ORIGINS_MAX = 20,
    FLEET_MAX = 1000
};

struct fleet {
    int node_count;
    int origin_count;
    int duration_ms;
    int task_ms;    // the mean
    double load;    // of all the CPUs, that the origins' tasks would fill
    bool is_frozen; // every node is full of other work, and no heartbeat says so
};

struct inbound_task {
    int origin;
    int since_ms; // in line
    int until_ms; // running
};

static struct node {
    struct inbound_task running[NODE_CPUS];
    struct inbound_task line[LINE_MAX_TASKS];
    int line_length;
    struct amounts free_told, load_told, room_told;
    bool has_told; // in the last millisecond
    int beat_ms, early_ms;
    int busy_ms;
} nodes[FLEET_MAX];

static struct origin {
    struct acquaintance {
        struct view view;
        unsigned refusals;
        int rest_until_ms;
    } of[FLEET_MAX];
    int backlog;
    bool has_news;
} origins[ORIGINS_MAX];

static struct tally {
    int submitted, started, refused, heartbeats;
    int64_t waited_ms;
} tally;

static const struct amounts one_cpu = {.of[RESOURCE_CPU] = AMOUNT_ONE};
static const struct amounts all_cpus = {.of[RESOURCE_CPU] = NODE_CPUS * AMOUNT_ONE};
static unsigned seed;

static void answer(int node, int origin, int now_ms, bool is_refusal)
{
    struct acquaintance *known = &origins[origin].of[node];
    view_count(&known->view, &one_cpu, -1, -1);
    origins[origin].has_news = true;
    tally.refused += is_refusal;

    known->refusals = is_refusal ? known->refusals + (now_ms >= known->rest_until_ms) : 0;
    if (is_refusal)
        known->rest_until_ms =
            now_ms + (int)(spill_backoff_ns(known->refusals, HEARTBEAT_MS * MILLISECOND_NS) /
                           MILLISECOND_NS);
    origins[origin].backlog += is_refusal;
}

static struct inbound_task leave_line(struct node *node)
{
    struct inbound_task first = node->line[0];
    memmove(node->line, node->line + 1, --node->line_length * sizeof first);
    return first;
}

// Returns how many CPUs are free.
static int run_node(const struct fleet *fleet, int index, int now_ms)
{
    struct node *node = &nodes[index];
    int free = 0;
    for (struct inbound_task *slot = node->running;
         slot < node->running + NODE_CPUS && !fleet->is_frozen; slot++) {
        if (slot->until_ms == now_ms)
            answer(index, slot->origin, now_ms, false);
        if (slot->until_ms <= now_ms && node->line_length > 0) {
            *slot = leave_line(node);
            slot->until_ms = now_ms + 1 + rand_r(&seed) % (2 * fleet->task_ms);
            tally.started++;
        }
        free += slot->until_ms <= now_ms;
        node->busy_ms += slot->until_ms > now_ms;
    }

    while (node->line_length > 0 && now_ms - node->line[0].since_ms >= START_TIMEOUT_MS)
        answer(index, leave_line(node).origin, now_ms, true);
    tally.waited_ms += node->line_length;
    return free;
}

static void beat(const struct fleet *fleet, int index, int free, int now_ms)
{
    struct node *node = &nodes[index];
    for (int i = 0; i < fleet->origin_count && node->has_told; i++) {
        view_hear(&origins[i].of[index].view, &all_cpus, &node->free_told, &node->load_told);
        origins[i].has_news = true;
    }

    struct amounts room = {.of[RESOURCE_CPU] = (free - node->line_length) * AMOUNT_ONE};
    bool is_early = now_ms < node->beat_ms;
    node->has_told = !fleet->is_frozen && (now_ms + index) % (HEARTBEAT_MS / LOOKS_PER_BEAT) == 0 &&
                     (!is_early || (now_ms >= node->early_ms &&
                                    spill_is_news(&all_cpus, &node->room_told, &room)));
    if (!node->has_told)
        return;

    node->free_told.of[RESOURCE_CPU] = free * AMOUNT_ONE;
    node->load_told.of[RESOURCE_CPU] = node->line_length * AMOUNT_ONE;
    node->room_told = room;
    node->beat_ms = now_ms + HEARTBEAT_MS;
    node->early_ms = is_early ? node->beat_ms : node->early_ms;
    tally.heartbeats++;
}

static void spill(const struct fleet *fleet, int index, int now_ms)
{
    static struct prospect prospects[FLEET_MAX];
    struct origin *origin = &origins[index];

    for (; origin->backlog > 0 && origin->has_news; origin->backlog--) {
        int count = 0;
        for (int i = 0; i < fleet->node_count; i++)
            if (now_ms >= origin->of[i].rest_until_ms)
                prospects[count++] =
                    (struct prospect){.view = &origin->of[i].view, .node = &nodes[i]};

        struct node *node =
            spill_choose(&one_cpu, STRATEGY_SPILL, true, prospects, count, &seed).node;
        origin->has_news = node || fleet->is_frozen;
        if (!node)
            break;
        assert_true(node->line_length < LINE_MAX_TASKS);
        node->line[node->line_length++] = (struct inbound_task){index, now_ms, 0};
        view_count(&origin->of[node - nodes].view, &one_cpu, 1, 1);
    }
    tally.waited_ms += origin->backlog;
}

static void simulate(const struct fleet *fleet)
{
    seed = 1;
    tally = (struct tally){0};
    memset(nodes, 0, sizeof nodes);
    for (int i = 0; i < fleet->origin_count; i++) {
        origins[i].backlog = 0;
        for (int node = 0; node < fleet->node_count; node++)
            origins[i].of[node] = (struct acquaintance){.view.total = all_cpus};
    }

    double per_ms = fleet->load * fleet->node_count * NODE_CPUS / fleet->task_ms;
    for (int now_ms = 1; now_ms <= fleet->duration_ms; now_ms++) {
        for (; tally.submitted < per_ms * now_ms; tally.submitted++) {
            struct origin *origin = &origins[rand_r(&seed) % fleet->origin_count];
            origin->backlog++;
            origin->has_news = true;
        }
        for (int i = 0; i < fleet->node_count; i++)
            beat(fleet, i, run_node(fleet, i, now_ms), now_ms);
        for (int i = 0; i < fleet->origin_count; i++)
            spill(fleet, i, now_ms);
    }
}

TEST(fleet_of_up_to_a_thousand_nodes_stays_balanced_on_stale_heartbeats)
{
    for (int count = 10; count <= FLEET_MAX; count *= 10) {
        struct fleet fleet = {count, MIN(count, ORIGINS_MAX), 4000, 1000, 0.85, false};
        simulate(&fleet);

        double sum = 0;
        double squares = 0;
        int least_ms = INT_MAX;
        for (const struct node *node = nodes; node < nodes + count; node++) {
            sum += node->busy_ms;
            squares += (double)node->busy_ms * node->busy_ms;
            least_ms = MIN(least_ms, node->busy_ms);
        }

        // Jain's index is 1 if all have worked alike, and 1/count if one has done it all.
        double balance = sum * sum / (count * squares);
        double refusals = (double)tally.refused / tally.started;
        double beats = 1000.0 * tally.heartbeats / fleet.duration_ms / count;
        print_message("%4d nodes: balance %.3f, %.3f refusals and %.1f ms of waiting a task; %.0f "
                      "heartbeats a second to each node, %.0f in all\n",
                      count, balance, refusals, (double)tally.waited_ms / tally.started,
                      beats * (count - 1), beats * (count - 1) * count);

        assert_true(tally.started > 0.97 * tally.submitted && least_ms > 0);
        assert_true(balance > 0.95 && refusals < 0.5 && beats < 2000.0 / HEARTBEAT_MS);
    }
}

TEST(fleet_of_full_nodes_that_look_empty_does_not_bounce_tasks_without_bound)
{
    struct fleet fleet = {3, 3, 60000, 1000, 0.5, true};
    simulate(&fleet);

    // Each origin tries each node's CPUs once in each rest, and the rests double up to five
    // seconds.
    assert_true(tally.submitted > 300 && tally.started == 0);
    assert_in_range(tally.refused, 3 * 3 * NODE_CPUS, 3 * 3 * NODE_CPUS * (7 + 60 / 5 + NODE_CPUS));
}
