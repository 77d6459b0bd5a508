// weir-perf: what `weir perf` runs.
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "perf/pool.h"
#include "perf/print.h"
#include "perf/scenarios.h"
#include "perf/support.h"
#include "perf/svg.h"

enum { EXIT_USAGE = 2 };

static FILE *plot;

static struct scenario {
    const char *name;
    void (*run)(json_t *scenario);
    enum manner manner;
    const char *title;
    bool chosen;
} scenarios[] = {
#define SCENARIO_ENTRY(name, manner, title) {#name, scenario_##name, manner, title, false},
    SCENARIO_MAP(SCENARIO_ENTRY)};

static _Noreturn void print_help(void)
{
    puts("usage: weir perf [OPTIONS] [SCENARIO...]\n\n"
         "Measures Weir beside the machine's floor and a mutex queue, in one interleaved run.\n\n"
         "  --json          print JSON, not tables\n"
         "  --svg FILE      also plot latency by percentile\n"
         "  --quick         fewer and shorter rounds\n"
         "  --pool NAME     measure a running pool, not a private one\n"
         "  --workers N     for the private pool and the mutex queue (2)\n"
         "  --gap TIME      between the round trips of `sleeping` (1ms)\n"
         "  --rate N        tasks a second in `rate` (50000)\n\n"
         "Scenarios; those that take gigabytes or minutes, or start a nats-server, run only if "
         "named:");
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        printf("  %-15s %s%s\n", scenarios[i].name, scenarios[i].title,
               scenarios[i].manner == COSTLY ? " (only if named)" : "");
    puts("\nExample: weir perf --quick spinning throughput");
    exit(EXIT_SUCCESS);
}

static void choose(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        if (strcmp(name, scenarios[i].name) != 0)
            continue;
        if (plan.pool_name && scenarios[i].manner != GENTLE)
            errx(EXIT_USAGE, "`%s` runs only on private pools", name);
        scenarios[i].chosen = true;
        return;
    }
    errx(EXIT_USAGE, "there is no scenario \"%s\"; `weir perf --help` lists them", name);
}

// Returns whether to print JSON.
static bool read_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"quick", no_argument, NULL, 'q'},
        {"pool", required_argument, NULL, 'p'},
        {"workers", required_argument, NULL, 'w'},
        {"gap", required_argument, NULL, 'g'},
        {"rate", required_argument, NULL, 'r'},
        {"svg", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    bool as_json = false;
    int64_t workers = plan.workers;
    argv[0] = program_invocation_short_name = "weir perf";
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (letter == 'h')
            print_help();
        if (letter == '?')
            errx(EXIT_USAGE, "see `weir perf --help`");
        if (letter == 'p')
            plan.pool_name = optarg;
        if (letter == 's' && !(plot = fopen(optarg, "we")))
            perf_fail("cannot write %s: %m", optarg);
        if (letter == 'q') {
            plan.rounds = 4;
            plan.slice_ns /= 2;
        }
        if ((letter == 'w' && units_parse_integer(optarg, 1, 256, &workers) < 0) ||
            (letter == 'g' && units_parse_duration(optarg, &plan.gap_ns) < 0) ||
            (letter == 'r' && units_parse_integer(optarg, 100, 10000000, &plan.rate) < 0))
            errx(EXIT_USAGE, "%s", error_detail());
        as_json |= letter == 'j';
    }
    plan.workers = (int)workers;

    for (int i = optind; i < argc; i++)
        choose(argv[i]);
    for (size_t i = 0; optind == argc && i < COUNT_OF(scenarios); i++)
        scenarios[i].chosen = scenarios[i].manner <= (plan.pool_name ? GENTLE : HARSH);
    return as_json;
}

int main(int argc, char **argv)
{
    bool as_json = read_arguments(argc, argv);

    struct utsname system;
    uname(&system);
    weir_pool *pool = pool_open(NULL);
    json_t *status = pool_status(pool);
    const char *wakeups = json_string_value(json_object_get(status, "wakeups"));
    weir_disconnect(pool);

    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    json_t *results = json_object();
    json_t *run = json_pack("{s:s, s:s, s:i, s:i, s:s, s:o}", "version", WEIR_VERSION, "kernel",
                            system.release, "cpus", (int)cpus, "workers", plan.workers, "wakeups",
                            wakeups, "scenarios", results);
    if (!as_json)
        printf("Weir %s, Linux %s, %ld CPUs, %s wake-ups\n", WEIR_VERSION, system.release, cpus,
               wakeups);

    for (const struct scenario *next = scenarios; next < scenarios + COUNT_OF(scenarios); next++) {
        if (!next->chosen)
            continue;

        json_t *scenario = json_pack("{s:s, s:s, s:[], s:[]}", "name", next->name, "title",
                                     next->title, "rows", "figures");
        next->run(scenario);
        json_object_set_new(results, next->name, scenario);
        if (!as_json)
            scenario_print(scenario);
        fflush(stdout);
    }

    if (as_json) {
        json_dumpf(run, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    if (plot)
        svg_write(plot, results);
    if (plot && fclose(plot) != 0)
        perf_fail("cannot write the plot: %m");
    json_decref(run);
    json_decref(status);
    return EXIT_SUCCESS;
}
