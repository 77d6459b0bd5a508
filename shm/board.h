// The board and the cells: the words through which clients and workers deal with each other. Every
// process can write them, so the scheduler believes nothing here until it has checked it.
//
// Each struct is changed only by the module named above it. Atomic operations are sequentially
// consistent unless they say otherwise: most of these protocols have two sides that each write one
// word and then read the other's, and nothing weaker stops both from missing the other.
#pragma once

#include <assert.h>

#include "shm/books.h"

// Two cache lines, since processors fetch them in pairs.
#define APART _Alignas(128)

// Asks for a cache line, to be written soon. Getting one from another core takes as long as a small
// task does, and twice that if it is read first.
static inline void line_fetch(const void *address)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

enum {
    CELL_SIZE = 256,
    UNIT_SIZE = 128 * 1024,
    UNIT_CELLS = UNIT_SIZE / CELL_SIZE,
    CELL_BITS = 24,
    CELLS_MAX = 1 << CELL_BITS,
    PAGES_MAX = CELLS_MAX / UNIT_CELLS,
    TASK_INLINE_SIZE = 192,
    CHUNK_SLOTS = 30,
    LANES_MAX = QUEUES_MAX + CHANNELS_MAX,
    LOOKOUTS = 2,
    FLAGS_MAX = 64 * 64,
};

typedef uint32_t cell_id;  // 0 is none
typedef uint32_t block_id; // 0 is none
typedef uint16_t lane_id;

// bell.c
struct bell {
    _Atomic uint32_t word;
};

// doorbell.c
enum door { DOOR_SCHEDULER, DOOR_GATEWAY, DOORS };
struct doorbell {
    APART _Atomic uint32_t word;
};

struct flags {
    APART _Atomic uint64_t summary;
    _Atomic uint64_t words[FLAGS_MAX / 64];
};

enum output_kind {
    OUTPUT_DATA,
    OUTPUT_MESSAGE,     // a string that says what went wrong
    OUTPUT_WITH_ERRORS, // stdout, stderr, and the size of stderr in eight bytes
};

// task.c. The input is `preamble_size` bytes for the runner and then `input_size` for the task.
struct task {
    _Atomic uint64_t state;
    struct bell bell;
    int32_t code;
    int64_t submitted_ns;
    uint64_t tag;
    uint64_t input_size;
    uint64_t output_size;
    block_id input_block;
    block_id output_block;
    uint32_t preamble_size;
    queue_id queue;
    uint8_t output_offset; // within `bytes`
    uint8_t output_kind;
    unsigned char bytes[TASK_INLINE_SIZE];
};

// lane.c. It spares the two words that a process with a stale task id may yet touch.
struct chunk {
    _Atomic uint64_t state;
    struct bell bell;
    _Atomic cell_id next;
    _Atomic uint64_t slots[CHUNK_SLOTS];
};

union cell {
    struct task task;
    struct chunk chunk;
};

// lane.c
struct lane {
    APART _Atomic uint64_t head;
    APART _Atomic uint64_t tail;
};

// channel.c
struct channel {
    APART _Atomic worker_id lookouts[LOOKOUTS];
    atomic_bool wanted;
    atomic_bool gateway_watches;
    _Atomic uint64_t sleepers[SEATS_MAX / 64];
};

// lease.c and seat.c: one worker's place.
struct seat {
    APART _Atomic uint32_t lease;
    struct bell bell;
    _Atomic weir_task task;     // the last that it tried to claim
    _Atomic int64_t started_ns; // when
    _Atomic block_id blocks[2]; // the last that it tried to take for output
    _Atomic uint64_t tasks_run;
    _Atomic weir_task signalled;   // the last command that somebody sent a signal to
    _Atomic uint64_t signals;      // those that it has yet to pass on to that one
    _Atomic weir_task interrupted; // the last that was sent one which rules out a retry
    atomic_bool prepared;
    atomic_bool leaving; // it will take no more tasks
    _Atomic uint8_t wakeups;
    struct times times;
    char complaint[MESSAGE_SIZE]; // why it could not prepare
};

// desk.c, notices.c and block.c: one client's place.
struct desk {
    APART struct bell bell;
    _Atomic uint32_t poll;
    atomic_bool left;
    atomic_bool garbled;
    _Atomic uint32_t blocked;  // how many of its threads sleep in a wait, if it is inside a task
    _Atomic weir_task parent;  // that task
    _Atomic weir_task awaited; // by the latest of them
    APART _Atomic uint64_t notice_groups[PAGES_MAX / 64 / 64];
    APART _Atomic uint64_t notice_pages[PAGES_MAX / 64];
    _Atomic block_id cursors[SIZE_CLASSES];
};

// spans.c
enum { SPANS_KEPT = 4096 };
struct span {
    weir_task task;
    int64_t submitted_ns;
    int64_t started_ns;
    int64_t ended_ns;
    pid_t pid;
    class_id class;
    uint16_t status;
};

// clang-format off
#define GATE_COUNTER_MAP(X) \
    X(tasks_spilled) \
    X(tasks_hosted) \
    X(spills_refused) \
    X(nodes_lost) \
    X(broker_losses) \
    X(messages_resent) \
    X(messages_rejected) \
    X(messages_replayed)
// clang-format on

// gate.c, and for the first part the gateway itself.
struct gate {
    APART _Atomic int64_t pulse_ns; // when it last went round its loop
    atomic_bool has_joined;         // ever
    atomic_bool is_connected;
    atomic_bool is_busy;       // it has work, or a result that is not yet delivered
    char remark[MESSAGE_SIZE]; // why it cannot join, or a warning
#define GATE_COUNTER_FIELD(name) _Atomic uint64_t name;
    GATE_COUNTER_MAP(GATE_COUNTER_FIELD)

    atomic_bool has_cancellations;
    _Atomic uint32_t away[QUEUES_MAX];
    _Atomic uint64_t reaches[CHANNELS_MAX];
};

struct board {
    struct doorbell doorbells[DOORS];
    struct bell group_bell; // rung when any group changes
    struct flags wanted_channels;
    struct flags calling_workers;
    struct flags calling_clients;
    struct lane lanes[LANES_MAX];
    struct channel channels[CHANNELS_MAX];
    struct seat seats[SEATS_MAX];
    struct desk desks[CLIENTS_MAX];
    struct gate gate;

    // One bit for each cell. Clients share an array, since no two of them own the same page; the
    // pool gets notices about anybody's tasks.
    APART _Atomic uint64_t client_notices[CELLS_MAX / 64];
    _Atomic uint64_t pool_notices[CELLS_MAX / 64];
    _Atomic uint64_t watched[CELLS_MAX / 64]; // the pool wants a notice when the task finishes

    struct {
        APART _Atomic uint64_t value;
    } span_counts[SEATS_MAX];
    _Atomic uint64_t spans[SEATS_MAX][SPANS_KEPT][sizeof(struct span) / sizeof(uint64_t)];
};

static_assert(sizeof(struct task) == CELL_SIZE && sizeof(struct chunk) == CELL_SIZE, "one cell");
static_assert(offsetof(struct task, bytes) == 64, "a task's header is one cache line");
static_assert(offsetof(struct task, bell) == offsetof(struct chunk, bell), "the bell is spared");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2,
              "an atomic with a hidden lock would not cross processes");
static_assert(CHANNELS_MAX <= (int)FLAGS_MAX && SEATS_MAX <= (int)FLAGS_MAX &&
                  CLIENTS_MAX <= (int)FLAGS_MAX,
              "each has a flag");
