// A lane is a list of task ids with one writer and any number of readers. Each queue has one, which
// its client writes; each channel has one more, through which the scheduler returns tasks.
//
// The ids lie in chunks, which are cells from the writer's cell allocator. The writer publishes
// with one store to a slot, and links the next chunk before it fills the last slot of this one.
// Readers never write to a chunk. They take a task by swapping its state from QUEUED in this lane,
// and then anybody may move the head past it. So a process that stops or dies here holds nobody up.
//
// The writer reuses a chunk once the head has left it. A slow reader may still be looking at that
// chunk, so a reader believes a slot only if the head is the same after the read as before.
#pragma once

#include "shm/cell_allocator.h"
#include "shm/task.h"

union lane_position {
    struct {
        uint64_t slot : 5;
        uint64_t chunk : CELL_BITS; // 0 until the first push
        uint64_t serial : 35;       // of the chunk; it never goes back, even in a reused lane
    };
    uint64_t word;
};

static inline lane_id lane_of_channel(channel_id channel)
{
    return QUEUES_MAX + channel;
}

// For the scheduler: empties a lane that has no writer, for a new one.
void lane_reset(struct lane *lane);

struct lane_writer {
    lane_id lane;
    union lane_position tail;
    union lane_position oldest; // the first chunk that has not gone back to the cell allocator
    cell_id spare;
};

// Makes sure that the next push has what it needs. False if the cell allocator has no cell to give.
bool lane_prepare(struct lane_writer *writer, struct cell_allocator *allocator);

// Publishes a task whose state is already QUEUED in this lane.
void lane_push(struct lane_writer *writer, const struct segment *segment, weir_task id);

// Gives back the chunks that the head has left. A push does so too, now and then.
void lane_reclaim(struct lane_writer *writer, struct cell_allocator *allocator);

// Gives all the writer's chunks back. Nothing in the lane may still be queued.
void lane_abandon(struct lane_writer *writer, struct cell_allocator *allocator);

struct lane_front {
    weir_task id;
    union task_state state;
    union lane_position head;
};

enum lane_sight {
    LANE_EMPTY,
    LANE_READY,  // `front` is the first queued task
    LANE_UNSURE, // the search ran out of steps; it got somewhere, and may be repeated
    LANE_GARBLED,
};

// Finds the first task that is still queued, and moves the head up to it.
enum lane_sight lane_peek(const struct segment *segment, lane_id lane, struct lane_front *front);

// Starts to fetch a task some way behind `head` into this core's cache.
void lane_fetch_ahead(const struct segment *segment, union lane_position head);

// Moves the head past the slot at `head`, unless somebody already has.
void lane_advance(const struct segment *segment, lane_id lane, union lane_position head);

// For the scheduler: peeks, and counts the slots in use, which may include cancelled tasks. It also
// calls a lane garbled if its head and tail cannot both be right.
enum lane_sight lane_measure(const struct segment *segment, lane_id lane, struct lane_front *front,
                             uint64_t *depth);

// Visits, in order, the queued tasks among the first `steps` slots, until `visit` returns false.
// Returns how many slots it passed. The lane moves meanwhile, so this is for reports only.
uint64_t lane_walk(const struct segment *segment, lane_id lane, uint64_t steps,
                   bool (*visit)(weir_task id, void *context), void *context);
