// The subcommands of `weir`, each a thin layer over the public API. This one table yields their
// declarations, their help and the way that their options are read.
#pragma once

#include "cli/cli.h"

extern const char task_options_help[];
extern const char gang_options_help[];
extern const char map_help[];
extern const char selector_help[];
extern const char stop_help[];
extern const char autoscale_help[];

// name, what follows it, what it does, an example, and any other fields of a struct command
#define COMMAND_MAP(X)                                                                             \
    X(start, "[OPTIONS]", "start a pool", "--resources cpu=8 --cap render=4")                      \
    X(stop, "[--keep] [--drain]", "end the pool, and cancel its tasks or keep them",               \
      "--keep --drain", .help = {stop_help})                                                       \
    X(status, "[--json]", "show resources, classes and workers", "--json")                         \
    X(cap, "CLASS N", "cap a class; 0 pauses it, and none clears the cap", "render 2")             \
    X(resources, "LIST", "change totals, name by name", "licence=5")                               \
    X(run, "[TASK OPTIONS] -- COMMAND...", "run a command in the pool, as if here",                \
      "--needs cpu=4,memory=2G -- make -j4", .help = {task_options_help, gang_options_help},       \
      .takes_command = true, .failure_status = EXIT_WEIR_FAILED)                                   \
    X(submit, "[TASK OPTIONS] -- COMMAND...",                                                      \
      "queue a command that outlives this shell, and a reboot",                                    \
      "--retries 2 --timeout 10m -- ./render.sh 17", .help = {task_options_help},                  \
      .takes_command = true)                                                                       \
    X(map, "[TASK OPTIONS] -- COMMAND {}", "run a command for each line of input",                 \
      "--keep-order -- sha256sum {} < files", .help = {map_help, task_options_help},               \
      .short_options = "0kj:P:", .takes_command = true)                                            \
    X(wait, "ID...", "wait for submitted tasks; succeed if they all did",                          \
      "\"$(weir submit -- sleep 1)\"")                                                             \
    X(cancel, "ID...", "cancel tasks, queued or running", "\"$id\"")                               \
    X(pause, "[ID...]", "freeze running tasks; with no id, the whole pool", "\"$id\"")             \
    X(resume, "[ID...]", "let paused tasks go on; with no id, the pool and all", "\"$id\"")        \
    X(logs, "ID", "print what a submitted task has printed", "\"$id\"")                            \
    X(why, "ID", "say what a task is doing, or why it waits", "\"$id\"")                           \
    X(priority, "ID N", "change a waiting task's priority", "\"$id\" 10")                          \
    X(retry, "SELECTOR", "submit finished tasks again, as they were, and print their new ids",     \
      "--state failed", .help = {selector_help})                                                   \
    X(clean, "SELECTOR", "forget finished tasks and their logs", "--state done",                   \
      .help = {selector_help})                                                                     \
    X(nodes, "[--json]", "list the cluster's nodes", "--json")                                     \
    X(demand, "[--json]", "show what waits, and for which resources", "--json")                    \
    X(tasks, "[--history] [--json]",                                                               \
      "list tasks; with --history, those of earlier runs of the pool too", "--history")            \
    X(top, "[--interval TIME]", "watch the pool; q quits", "--interval 250ms")                     \
    X(metrics, "[--listen [HOST:]PORT | --json]",                                                  \
      "print metrics for Prometheus, or serve them; on loopback unless HOST is given",             \
      "--listen 9477")                                                                             \
    X(trace, "[--duration TIME] [FILE]",                                                           \
      "record tasks for Perfetto; by default for 5s, into weir-trace.json",                        \
      "--duration 30s build.json")                                                                 \
    X(keygen, "FILE", "make a key for a cluster", "cluster.key")                                   \
    X(autoscale, "[OPTIONS] [-- SBATCH OPTIONS]", "start nodes through Slurm when work waits",     \
      "--resources cpu=16 --max 10 -- --partition=batch --time=2:00:00", .help = {autoscale_help}) \
    X(perf, "[OPTIONS]", "measure latency and throughput beside the machine's floor", "--quick")

#define COMMAND_DECLARATION(name, ...) int command_##name(int argc, char **argv);
COMMAND_MAP(COMMAND_DECLARATION)
