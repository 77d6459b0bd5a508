#include "policy/cores.h"

#include "base/macros.h"
#include "base/units.h"

struct node {
    int free_count;
    int whole_count; // of its cores, those of which every CPU is free
    bool is_near;
    bool is_chosen;
};

enum core_state {
    CORE_WHOLE,
    CORE_OURS,   // it was whole, and one of its CPUs is chosen
    CORE_SHARED, // with another lease
};

struct choice {
    const struct topology *topology;
    struct cpu_mask free;
    int node_end;
    struct node nodes[CPUS_MAX];
    uint8_t cores[CPUS_MAX];
};

static void survey(struct choice *choice, const struct cpu_mask *near)
{
    const struct topology *topology = choice->topology;
    FOR_EACH_CPU(cpu, &topology->cpus) {
        choice->node_end = MAX(choice->node_end, topology->node_of[cpu] + 1);
        choice->nodes[topology->node_of[cpu]].is_near |= cpu_mask_has(near, cpu);
        if (!cpu_mask_has(&choice->free, cpu))
            choice->cores[topology->core_of[cpu]] = CORE_SHARED;
    }

    bool is_counted[CPUS_MAX] = {0};
    FOR_EACH_CPU(cpu, &choice->free) {
        int core = topology->core_of[cpu];
        struct node *node = &choice->nodes[topology->node_of[cpu]];
        node->free_count++;
        node->whole_count += choice->cores[core] == CORE_WHOLE && !is_counted[core];
        is_counted[core] = true;
    }
}

// Positive if `one` is the better node on which to find `count` more.
static int compare_nodes(const struct node *one, const struct node *other, int count)
{
    bool fits = one->free_count >= count;
    return COMPARE_NUMBERS(fits, other->free_count >= count)
               ?: COMPARE_NUMBERS(one->is_near, other->is_near)
               ?: fits ? COMPARE_NUMBERS(MIN(one->whole_count, count), MIN(other->whole_count, count))
                             ?: COMPARE_NUMBERS(other->free_count, one->free_count)
                       : COMPARE_NUMBERS(one->free_count, other->free_count);
}

static void choose_nodes(struct choice *choice, int count)
{
    while (count > 0) {
        struct node *best = NULL;
        for (struct node *node = choice->nodes; node < choice->nodes + choice->node_end; node++)
            if (node->free_count > 0 && !node->is_chosen &&
                (!best || compare_nodes(node, best, count) > 0))
                best = node;
        if (!best)
            return;

        best->is_chosen = true;
        count -= best->free_count;
    }
}

// Returns how many are still wanted.
static int take_from(struct choice *choice, enum core_state state, int count,
                     struct cpu_mask *chosen)
{
    FOR_EACH_CPU(cpu, &choice->free) {
        uint8_t *core = &choice->cores[choice->topology->core_of[cpu]];
        if (count == 0 || *core != state || cpu_mask_has(chosen, cpu) ||
            !choice->nodes[choice->topology->node_of[cpu]].is_chosen)
            continue;

        *core = state == CORE_WHOLE ? CORE_OURS : state;
        cpu_mask_add(chosen, cpu);
        count--;
    }
    return count;
}

bool cores_choose(const struct topology *topology, const struct cpu_mask *free,
                  const struct cpu_mask *near, int count, struct cpu_mask *chosen)
{
    struct choice choice = {.topology = topology, .free = *free};
    cpu_mask_intersect(&choice.free, &topology->cpus);
    survey(&choice, near);
    choose_nodes(&choice, count);

    *chosen = (struct cpu_mask){0};
    for (enum core_state state = CORE_WHOLE; state <= CORE_SHARED; state++)
        count = take_from(&choice, state, count, chosen);
    return count == 0;
}

// Lower is better: the fullest that has room, and failing that the emptiest.
static int64_t cost_of(int64_t load, int64_t share)
{
    return load + share <= AMOUNT_ONE ? -load : AMOUNT_ONE + load;
}

struct cpu_mask cores_share(const struct cpu_mask *allowed, const int64_t loads[CPUS_MAX],
                            int64_t need)
{
    struct cpu_mask chosen = {0};
    int64_t count = MIN(howmany(need, AMOUNT_ONE), cpu_mask_count(allowed));
    for (int64_t taken = 0; taken < count; taken++) {
        int best = -1;
        FOR_EACH_CPU(cpu, allowed)
            if (!cpu_mask_has(&chosen, cpu) && (best < 0 || cost_of(loads[cpu], need / count) <
                                                                cost_of(loads[best], need / count)))
                best = cpu;
        cpu_mask_add(&chosen, MAX(best, 0));
    }
    return chosen;
}
