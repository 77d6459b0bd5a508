// The latency harness. A scenario runs its contenders in turn, a short slice each, for several
// rounds, so that all of them see the same machine. Only the ratios within a run mean much.
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include <weir.h>

#include "base/clock.h"
#include "base/macros.h"

#define WARM_UP_NS (20 * MILLISECOND_NS)

struct plan {
    const char *pool_name; // of a running pool, or NULL for private ones
    int workers;
    int rounds;
    int64_t slice_ns;
    int64_t gap_ns;
    int64_t rate; // tasks a second
};

extern struct plan plan;

// ---- support.c ----

_Noreturn void perf_fail(const char *format, ...) PRINTF_LIKE(1);
void perf_check(int result); // of a call to Weir

// A child that dies with this process.
pid_t perf_fork(void);
void perf_kill(pid_t pid);
void *perf_map_shared(size_t size);
void perf_sleep(int64_t duration_ns);

// The number after `label` in a file of /proc: the process's, or with pid 0 the host's.
int64_t perf_read_proc(pid_t pid, const char *file, const char *label);

// ---- Contenders: ways to have another process echo 64 bytes ----

enum { PROCESSES_MAX = 2201, WINDOW = 512, BATCH = 64 };

struct message {
    uint64_t words[8];
};

// Each number has its own message. Only such a message has a number: any other is fatal.
struct message message_for(uint64_t number);
uint64_t message_number(const char *from, const struct message *message);

struct contender {
    const char *name;
    void (*open)(struct contender *self); // before each slice; it and `close` may be NULL
    void (*send)(struct contender *self, const struct message *message);
    // Returns how many came, up to `max`; 0 if the time ran out.
    int (*receive)(struct contender *self, int64_t timeout_ns, struct message *messages, int max);
    void (*close)(struct contender *self);

    // Whose CPU time counts, besides the caller's.
    int process_count;
    pid_t processes[PROCESSES_MAX];

    weir_pool *pool; // pool.c
    weir_queue *queue;
    weir_pool *partner; // in a cluster, these work for it too
    pid_t broker;
};

// floor.c: one process answers another, with no queue and no payload, so nothing can be faster.
struct contender floor_busy(void);              // never lets another process have its core
struct contender floor_spinning(void);          // yields after each look
struct contender floor_sleeping(int hop_count); // with 3, a third stands for a scheduler

// mutex.c: a ring in shared memory under a mutex and a condition variable.
struct contender mutex_queue(void);

// nats.c
struct broker;
struct contender nats_echo(const struct broker *broker, bool may_batch); // or send each at once
void nats_end_echo(const struct contender *echo);

// pool.c
struct contender pool_contender(const char *name, weir_pool *pool);
struct contender pool_actor(weir_pool *pool);
struct contender pool_taking_turns(weir_pool *pool); // between two classes
weir_pool *pool_launch(int cpus, const char *const *settings);
weir_pool *pool_open(const char *setting); // one "KEY=VALUE", or NULL
weir_queue *pool_open_queue(weir_pool *pool, const char *function);
weir_queue *pool_open_class(weir_pool *pool, int number); // an echo in a class of its own
struct message pool_take_answer(weir_pool *pool, const weir_result *result); // and releases it
json_t *pool_status(weir_pool *pool);
int pool_list_processes(weir_pool *pool, pid_t *processes); // at most half of PROCESSES_MAX

// ---- rows.c: what was measured ----

struct row {
    const char *name;
    int64_t *samples_ns;
    size_t sample_count;
    size_t sample_capacity;
    uint64_t task_count;
    int64_t elapsed_ns;
    int64_t cpu_ns;
};

void row_add_sample(struct row *row, int64_t sample_ns);

// Frees the samples.
json_t *row_summary(struct row *row);

// Each adds to a scenario's results.
json_t *scenario_add_row(json_t *scenario, struct row *row);
void scenario_add_medians(json_t *scenario, json_t *runs); // of summaries, which it frees
enum bound { NO_TARGET, AT_MOST, AT_LEAST };
void scenario_add_figure(json_t *scenario, const char *name, double value, enum bound bound,
                         double target);

// The same for the ratio between one field of two rows.
void scenario_add_ratio(json_t *scenario, const char *field, int row, int base_row,
                        enum bound bound, double target);

// ---- print.c and svg.c ----

void scenario_print(const json_t *scenario);
void svg_write(FILE *file, json_t *scenarios);

// ---- The scenarios ----

enum manner {
    GENTLE, // it may run against a pool that others use
    HARSH,  // it kills processes, or needs a pool of a certain size
    COSTLY, // it starts a broker or takes gigabytes, and so runs only when it is named
};

#ifdef WEIR_CLUSTER
#define CLUSTER_SCENARIO_MAP(X)                                                       \
    X(spill, COSTLY, "round trips to another node, beside a bare NATS echo")          \
    X(spillrate, COSTLY, "512 tasks in flight to another node, beside the same")      \
    X(joined, COSTLY, "local round trips and throughput, with and without a cluster") \
    X(nodes, COSTLY, "tasks that sleep for 10 ms, submitted on one of four nodes")
#else
#define CLUSTER_SCENARIO_MAP(X)
#endif

// name, manner, what it measures
#define SCENARIO_MAP(X)                                                                         \
    X(spinning, GENTLE, "round trips back to back, 64 bytes")                                   \
    X(sleeping, GENTLE, "round trips after a gap, into a sleeping pool")                        \
    X(rate, GENTLE, "latency at a fixed arrival rate, from the intended time of sending")       \
    X(throughput, GENTLE, "512 tasks in flight")                                                \
    X(turns, HARSH, "two classes taking turns on one CPU, so that each task needs a new lease") \
    X(work, HARSH, "tasks of 10 us that fill the cores, beside the same work in plain loops")   \
    X(contended, HARSH, "round trips beside a busy loop on each core; medians of nine runs")    \
    X(crowd, HARSH, "16 clients, 64 workers, and 100 classes with 512 in flight in each")       \
    X(payloads, GENTLE, "round trips by the size of the input")                                 \
    X(clients, GENTLE, "throughput by the number of client processes, 512 in flight in each")   \
    X(actor, GENTLE, "calls to an actor beside plain tasks, back to back")                      \
    X(decisions, GENTLE, "the policy's time to give a returned lease out again, on 64 CPUs")    \
    X(victims, GENTLE, "the policy's time to choose victims among 10,000 running tasks")        \
    X(idle, HARSH, "an idle pool of 64 workers, a second after its last task")                  \
    X(crash, HARSH, "from submitting a task that kills its worker to its result")               \
    X(stall, HARSH, "a task submitted just after the worker that would take it was stopped")    \
    X(restart, HARSH, "from the scheduler's death to the next lease, 100,000 tasks queued")     \
    X(depth, COSTLY, "ten million queued tasks beside one million")                             \
    CLUSTER_SCENARIO_MAP(X)

#define SCENARIO_DECLARATION(name, ...) void scenario_##name(json_t *scenario);
SCENARIO_MAP(SCENARIO_DECLARATION)

// ---- race.c ----

// Each works for `duration_ns`, and adds what it did to the row.
typedef void slice_function(struct contender *contender, struct row *row, int64_t duration_ns);
slice_function slice_back_to_back;
slice_function slice_with_gaps;
slice_function slice_at_rate;
slice_function slice_throughput; // with WINDOW tasks in flight

// Opens the contender, warms it up, and runs one slice.
void run_slice(struct contender *contender, struct row *row, slice_function *slice);

// Adds a row for each contender, and disconnects its pool.
void race(json_t *scenario, struct contender *contenders, size_t count, slice_function *slice);
