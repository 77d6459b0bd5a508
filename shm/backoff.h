// How long to stay awake for something that may be about to happen: spin briefly, then yield, then
// sleep. Each waiter learns from its own waits, so one that always ends up asleep stops spinning.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// What a waiter has learnt. Starts zeroed.
struct backoff {
    unsigned misses; // waits in a row that were too long to spin through
    unsigned smooth; // waits since the last slow yield
    bool crowded;    // another process has lately had this core
    unsigned yield_count;
    long switch_count;      // the kernel's, as last read
    int64_t yield_after_ns; // no yielding until then
    int64_t yield_ban_ns;   // how long the last such ban was
};

// One wait.
struct spin {
    struct backoff *backoff;
    int64_t limit_ns;
    int64_t start_ns;
    int64_t end_ns;
    int64_t now_ns; // as last read
    unsigned turns;
};

// `limit_ns` is the most that a wait may spin; 0 turns spinning off.
struct spin spin_begin(struct backoff *backoff, int64_t limit_ns);

// Lets a moment pass. Returns false once it is time to sleep.
bool spin_turn(struct spin *spin);

// Learns from a wait that is over.
void spin_end(struct spin *spin, bool slept);

// Lets up to `duration_ns` pass without looking at anything: awake if that is too short to sleep
// for.
void backoff_pause(struct backoff *backoff, int64_t limit_ns, int64_t duration_ns);
