// The `weir` command. It is a thin layer over the public API.
#pragma once

#include <getopt.h>
#include <jansson.h>

#include <weir.h>

#include "base/json.h"
#include "base/macros.h"

enum {
    EXIT_USAGE = 2,

    // From `weir run`, which otherwise exits as its command did. They are those of timeout(1).
    EXIT_TIMED_OUT = 124,
    EXIT_WEIR_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

// name, what follows it, what it does, an example
#define COMMAND_MAP(X)                                                                             \
    X(start, "[OPTIONS]", "start a pool", "--resources cpu=8 --cap render=4")                      \
    X(stop, "[--drain]", "end the pool; with --drain, once its tasks are done", "--drain")         \
    X(status, "[--json]", "show resources, classes and workers", "--json")                         \
    X(cap, "CLASS N", "cap a class; 0 pauses it, and none clears the cap", "render 2")             \
    X(resources, "LIST", "change totals, name by name", "licence=5")                               \
    X(run, "[TASK OPTIONS] -- COMMAND...", "run a command in the pool, as if here",                \
      "--needs cpu=4,memory=2G -- make -j4")                                                       \
    X(submit, "[TASK OPTIONS] -- COMMAND...", "queue a command that outlives this shell",          \
      "--retries 2 --timeout 10m -- ./render.sh 17")                                               \
    X(map, "[TASK OPTIONS] -- COMMAND {}", "run a command for each line of input",                 \
      "--keep-order -- sha256sum {} < files")                                                      \
    X(wait, "ID...", "wait for submitted tasks; succeed if they all did",                          \
      "\"$(weir submit -- sleep 1)\"")                                                             \
    X(cancel, "ID...", "cancel tasks, queued or running", "\"$id\"")                               \
    X(logs, "ID", "print what a submitted task has printed", "\"$id\"")                            \
    X(why, "ID", "say what a task is doing, or why it waits", "\"$id\"")                           \
    X(priority, "ID N", "change a waiting task's priority", "\"$id\" 10")                          \
    X(nodes, "[--json]", "list the cluster's nodes", "--json")                                     \
    X(demand, "[--json]", "show what waits, and for which resources", "--json")                    \
    X(tasks, "[--json]", "list unfinished tasks, and finished ones that were submitted", "--json") \
    X(top, "[--interval TIME]", "watch the pool; q quits", "--interval 250ms")                     \
    X(metrics, "[--listen [HOST:]PORT | --json]",                                                  \
      "print metrics for Prometheus, or serve them; on loopback unless HOST is given",             \
      "--listen 9477")                                                                             \
    X(trace, "[--duration TIME] [FILE]",                                                           \
      "record tasks for Perfetto; by default for 5s, into weir-trace.json",                        \
      "--duration 30s build.json")                                                                 \
    X(keygen, "FILE", "make a key for a cluster", "cluster.key")                                   \
    X(autoscale, "[OPTIONS] [-- SBATCH OPTIONS]", "start nodes through Slurm when work waits",     \
      "--resources cpu=16 --max 10 -- --partition=batch --time=2:00:00")                           \
    X(perf, "[OPTIONS]", "measure latency and throughput beside the machine's floor", "--quick")

#define COMMAND_DECLARATION(name, ...) int command_##name(int argc, char **argv);
COMMAND_MAP(COMMAND_DECLARATION)

// Prints "weir: ..." on stderr, with control characters escaped.
void cli_warn(const char *format, ...) PRINTF_LIKE(1);

void cli_warn_of_failure(const char *subject, const weir_result *result);

// Each warns, and exits as the present subcommand does for such a failure.
_Noreturn void cli_usage_error(const char *format, ...) PRINTF_LIKE(1);
void cli_check(int result); // of a call to the library, if it is negative

// getopt_long(), with --pool and --help taken care of. `options` may be NULL.
int cli_next_option(int argc, char **argv, const struct option *options);

// Reads the options of a subcommand that has at most one flag. Returns whether it was given.
bool cli_read_flag(int argc, char **argv, const char *flag);

// Checks how many arguments follow the options.
void cli_expect(int argc, int min, int max);

weir_task cli_task_id(const char *text);
weir_pool *cli_connect(void);

// One of the pool's reports, to be freed with json_decref().
json_t *cli_report(weir_pool *pool, const char *subject);

// Writes the text as one word that a shell takes as it is.
void cli_quote(FILE *stream, const char *text);

// The escape sequence if the stream is a terminal that wants colour, and else "".
const char *cli_colour(FILE *stream, const char *sequence);
#define COLOUR_BOLD "\033[1m"
#define COLOUR_RED "\033[1;31m"
#define COLOUR_OFF "\033[0m"

int64_t cli_duration(const char *option); // of the option that has just been read

// Replaces this process by one of Weir's helpers, for the same pool. `libraries`, which may be
// NULL, are those without which it is not built.
_Noreturn void cli_become(const char *program, const char *libraries, char **argv);

// The options of the subcommands that have many.
extern const char task_options_help[];
extern const char gang_options_help[];
extern const char map_help[];
extern const char autoscale_help[];
