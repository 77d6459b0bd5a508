// A contender is a way to have another process echo 64 bytes.
#pragma once

#include <sys/types.h>

#include <weir.h>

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
