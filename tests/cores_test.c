// The choice of CPUs, on hosts that hwloc makes up.
#include "policy/cores.h"
#include "scheduler/sys/topology.h"
#include "tests/support/support.h"

static struct topology host;
static struct cpu_mask free_cpus;

static void make_host(const char *description)
{
    setenv("HWLOC_SYNTHETIC", description, true);
    topology_read(&(struct cpu_mask){0}, &host);
    free_cpus = host.cpus;
}

// The CPUs as a list, which are then no longer free.
static const char *take(int count, const char *near_list)
{
    static char list[CPU_LIST_SIZE];
    struct cpu_mask near = cpu_mask_read(near_list);
    struct cpu_mask chosen;
    if (!cores_choose(&host, &free_cpus, &near, count, &chosen))
        return "none";

    cpu_mask_subtract(&free_cpus, &chosen);
    return cpu_mask_write(&chosen, list);
}

TEST(cores_that_are_whole_go_before_siblings)
{
    make_host("core:4 pu:2");
    assert_string_equal(take(2, ""), "0,2");
    assert_string_equal(take(3, ""), "4,5,6");
    assert_string_equal(take(2, ""), "1,3");
    assert_string_equal(take(2, ""), "none");
    assert_string_equal(take(1, ""), "7");
}

TEST(cores_go_by_the_numbers_of_the_kernel)
{
    make_host("numa:2 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)");
    assert_string_equal(take(2, ""), "0,2");
    assert_string_equal(take(3, ""), "1,3,5");
}

TEST(cores_lie_on_the_fullest_node_that_fits)
{
    make_host("numa:3 core:4 pu:1");
    assert_string_equal(take(3, ""), "0,1,2");
    assert_string_equal(take(2, ""), "4,5");
    assert_string_equal(take(1, ""), "3");
    assert_string_equal(take(5, ""), "6,7,8,9,10");
}

TEST(cores_lie_next_to_the_gpu_unless_that_would_split_them)
{
    make_host("numa:2 core:4 pu:1");
    assert_string_equal(take(2, "4,5,6,7"), "4,5");
    assert_string_equal(take(3, "4,5,6,7"), "0,1,2");
    assert_string_equal(take(3, "4,5,6,7"), "3,6,7");
}

static int count_distinct(const struct cpu_mask *cpus, const uint16_t *of)
{
    struct cpu_mask seen = {0};
    FOR_EACH_CPU(cpu, cpus)
        cpu_mask_add(&seen, of[cpu]);
    return cpu_mask_count(&seen);
}

static struct cpu_mask cpus_of_node(int node, const struct cpu_mask *among)
{
    struct cpu_mask cpus = {0};
    FOR_EACH_CPU(cpu, among)
        if (host.node_of[cpu] == node)
            cpu_mask_add(&cpus, cpu);
    return cpus;
}

// Of the cores that the CPUs are on, those with nothing in use.
static int count_whole_cores(const struct cpu_mask *cpus)
{
    struct cpu_mask cores = {0};
    struct cpu_mask used = {0};
    FOR_EACH_CPU(cpu, &host.cpus) {
        if (cpu_mask_has(cpus, cpu))
            cpu_mask_add(&cores, host.core_of[cpu]);
        if (!cpu_mask_has(&free_cpus, cpu))
            cpu_mask_add(&used, host.core_of[cpu]);
    }
    cpu_mask_subtract(&cores, &used);
    return cpu_mask_count(&cores);
}

static void check_choice(int count, int gpu_node, const struct cpu_mask *chosen)
{
    assert_int_equal(cpu_mask_count(chosen), count);
    assert_true(cpu_mask_covers(&free_cpus, chosen));

    struct cpu_mask on_its_nodes = {0};
    for (int node = 0; node < count_distinct(&host.cpus, host.node_of); node++) {
        struct cpu_mask room = cpus_of_node(node, &free_cpus);
        struct cpu_mask part = cpus_of_node(node, chosen);
        if (cpu_mask_count(&room) >= count)
            assert_int_equal(count_distinct(chosen, host.node_of), 1);
        if (cpu_mask_count(&room) >= count && node == gpu_node)
            assert_true(cpu_mask_covers(&room, chosen));
        if (!cpu_mask_is_empty(&part))
            cpu_mask_unite(&on_its_nodes, &room);
    }
    assert_int_equal(count_whole_cores(chosen), MIN(count, count_whole_cores(&on_its_nodes)));
}

TEST(cores_keep_the_rules_as_leases_come_and_go_on_up_to_512_cpus)
{
    static const char *const hosts[] = {"core:1 pu:1", "numa:2 core:3 pu:2",
                                        "pack:2 numa:2 core:8 pu:4",
                                        "pack:2 numa:4 l3:4 core:8 pu:2"};
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        make_host(hosts[i]);
        int total = cpu_mask_count(&host.cpus);
        struct cpu_mask leases[16] = {0};
        for (int step = 0; step < 2000; step++) {
            struct cpu_mask *lease = &leases[rand_r(&seed) % COUNT_OF(leases)];
            cpu_mask_unite(&free_cpus, lease);

            int count = 1 + rand_r(&seed) % (1 + total / (step % 8 ? 8 : 2));
            int gpu_node = rand_r(&seed) % 12;
            struct cpu_mask near = cpus_of_node(gpu_node, &host.cpus);
            bool fits = cores_choose(&host, &free_cpus, &near, count, lease);
            assert_int_equal(fits, cpu_mask_count(&free_cpus) >= count);
            if (fits)
                check_choice(count, gpu_node, lease);
            else
                *lease = (struct cpu_mask){0};
            cpu_mask_subtract(&free_cpus, lease);
        }
    }
    assert_int_equal(cpu_mask_count(&host.cpus), 512);
}

TEST(cores_that_are_shared_take_fractions_together)
{
    static int64_t loads[CPUS_MAX] = {AMOUNT_ONE, 0, AMOUNT_ONE / 2, 0};
    char list[CPU_LIST_SIZE];
    struct cpu_mask all = cpu_mask_read("0,1,2,3");
    struct cpu_mask half = cores_share(&all, loads, AMOUNT_ONE / 2);
    struct cpu_mask three = cores_share(&all, loads, 3 * AMOUNT_ONE);
    assert_string_equal(cpu_mask_write(&half, list), "2");
    assert_string_equal(cpu_mask_write(&three, list), "1,2,3");
}
