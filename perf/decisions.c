// What the policy's decisions cost, by the size of what it decides about. No process is involved.
#include <stdlib.h>

#include "perf/rows.h"
#include "perf/scenarios.h"
#include "perf/support.h"
#include "policy/policy.h"

enum { CPUS = 64, DECISIONS_PER_SAMPLE = 100, VICTIMS = 10000 };

static struct amounts amounts_of(int cpus, int workers)
{
    return (struct amounts){
        .of = {[RESOURCE_WORKER] = workers, [RESOURCE_CPU] = cpus * AMOUNT_ONE}};
}

struct trial {
    struct policy *policy;
    int64_t now_ns;
    unsigned next_lease;
};

static struct trial open_trial(int cpus)
{
    struct policy_settings settings = {.quantum_ns = NEVER_NS, .starvation_limit_ns = NEVER_NS};
    struct amounts totals = amounts_of(cpus, cpus);
    struct trial trial = {policy_create(&settings, &totals), SECOND_NS, 0};
    if (!trial.policy)
        perf_fail("no memory for the policy");
    return trial;
}

// The class, the channel and the demand of `count` tasks of 1 CPU.
static void add_class(struct trial *trial, unsigned number, int priority, uint64_t count)
{
    struct channel_terms terms = {.class = number,
                                  .priority = priority,
                                  .preemptible = priority == 0,
                                  .needs = amounts_of(1, 1)};
    policy_set_class(trial->policy, number, POLICY_NO_CAP, 1);
    policy_open_channel(trial->policy, number, &terms);
    policy_set_demand(trial->policy, number, (struct demand){.count = count, .oldest_ns = number});
}

// Returns how many evictions there were.
static int settle(struct trial *trial, unsigned *lease)
{
    int evictions = 0;
    for (struct decision next; (next = policy_next(trial->policy, trial->now_ns)).action;) {
        if (next.action == ACTION_GRANT)
            policy_lease_began(trial->policy, (*lease)++, next.channel, 0, trial->now_ns);
        evictions += next.action == ACTION_EVICT;
    }
    return evictions;
}

// A lease comes back, and the policy gives it out again and has nothing more to say.
static void sample_decisions(struct trial *trial, struct row *row)
{
    int64_t start_ns = clock_now_ns();
    for (int i = 0; i < DECISIONS_PER_SAMPLE; i++) {
        unsigned returned = trial->next_lease++ % CPUS;
        unsigned lease = returned;
        policy_lease_ended(trial->policy, returned, ++trial->now_ns);
        settle(trial, &lease);
        if (lease != returned + 1)
            perf_fail("the policy did not grant exactly one lease");
    }
    row_add_sample(row, (clock_now_ns() - start_ns) / DECISIONS_PER_SAMPLE);
}

void scenario_decisions(json_t *scenario)
{
    static const unsigned class_counts[] = {10, 1000};
    struct row rows[] = {{.name = "10 classes, 1k tasks"}, {.name = "1k classes, 1M tasks"}};
    struct trial trials[2];

    for (int i = 0; i < 2; i++) {
        trials[i] = open_trial(CPUS);
        for (unsigned class = 1; class <= class_counts[i]; class ++)
            add_class(&trials[i], class, 0, i ? 1000 : 100);
        settle(&trials[i], &(unsigned){0});
    }

    for (int round = 0; round < 50 * plan.rounds; round++)
        for (int i = 0; i < 2; i++)
            sample_decisions(&trials[i], &rows[i]);

    for (int i = 0; i < 2; i++) {
        scenario_add_row(scenario, &rows[i]);
        policy_destroy(trials[i].policy);
    }
    scenario_add_ratio(scenario, "p50_ns", 1, 0, AT_MOST, 3);
}

// The time is that of the call in which the policy makes its plan, which ends with the first
// eviction.
static void sample_victims(unsigned claimants, struct row *row)
{
    struct trial trial = open_trial(VICTIMS);
    unsigned seed = 1;
    add_class(&trial, 1, 0, 0);
    for (unsigned lease = 0; lease < VICTIMS; lease++) {
        policy_lease_began(trial.policy, lease, 1, 0, 0);
        policy_lease_runs(trial.policy, lease, rand_r(&seed) % SECOND_NS, false);
    }
    for (unsigned claimant = 0; claimant < claimants; claimant++)
        add_class(&trial, 2 + claimant, 1, 1);
    settle(&trial, &(unsigned){0});

    policy_tick(trial.policy, trial.now_ns);
    int64_t start_ns = clock_now_ns();
    struct decision first = policy_next(trial.policy, trial.now_ns);
    row_add_sample(row, clock_now_ns() - start_ns);

    if (first.action != ACTION_EVICT || 1 + settle(&trial, &(unsigned){0}) != (int)claimants)
        perf_fail("the policy did not choose one victim for each claimant");
    policy_destroy(trial.policy);
}

void scenario_victims(json_t *scenario)
{
    struct row rows[] = {{.name = "1 claimant"}, {.name = "100 claimants"}};
    for (int round = 0; round < plan.rounds; round++) {
        sample_victims(1, &rows[0]);
        sample_victims(100, &rows[1]);
    }

    scenario_add_row(scenario, &rows[0]);
    scenario_add_row(scenario, &rows[1]);
    scenario_add_ratio(scenario, "p50_ns", 1, 0, NO_TARGET, 0);
}
