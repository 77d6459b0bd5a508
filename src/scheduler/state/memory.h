// The segment's memory. The scheduler gives each client slabs, within the client's share, and takes
// empty ones back when the pool is idle or short. Clients and workers do the rest; see shm/block.h.
#pragma once

#include "shm/block.h"

// Submissions stop short of the limits, so that the tasks already accepted have room for results.
enum memory_use { MEMORY_FOR_SUBMISSION, MEMORY_FOR_RESULT, MEMORY_FOR_RECOVERY };

bool memory_start(struct slab_table *given);

// Adds to a slab list. Errors: WEIR_ELIMIT (never), WEIR_EFULL (only if the client releases
// something) and WEIR_EAGAIN (perhaps later).
int memory_grow(client_id client, unsigned size_class, enum memory_use use);

// Takes a block for the scheduler's own writing, growing the slab list if need be.
int memory_take(client_id client, uint64_t size, enum memory_use use, weir_task holder,
                block_id *block);

// Gives empty slabs back to the kernel, but for `keep_size` bytes of them.
void memory_trim(uint64_t keep_size);

// Frees all of a client's slabs. No process may be able to write to them any more.
void memory_free_all(client_id client);

// The first of the client's taken blocks for which `matches` is true, or 0.
block_id memory_find(client_id client, bool (*matches)(block_id block, weir_task holder));

// Visits each task that is in the client's pages, and is not FREE.
void memory_visit_tasks(client_id client, void (*visit)(weir_task id, client_id client));

uint64_t memory_held_size(client_id client);
uint64_t memory_total_held_size(void);

void memory_check(void);
