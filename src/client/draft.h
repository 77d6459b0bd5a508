// Drafting a task: checking it, and taking a cell and a block for it. Only a shortage of memory
// involves the scheduler. All of these are called with the handle's lock held, and may let go of it
// for a while.
#pragma once

#include "client/handle.h"

// Returns 0 if it is worth trying again to take a block of this class.
RARE int draft_make_room(weir_pool *pool, unsigned size_class, bool nonblocking);

int draft_check_accepting(const weir_pool *pool);

// The caller fills `size` bytes at `*input`, which is in a block if it is to be handed to the user.
int draft_begin(weir_queue *queue, size_t size, const weir_task_options *options, bool in_block,
                weir_task *id, void **input);

// The same, and fills it in.
int draft_copy(weir_queue *queue, const struct iovec *source, const weir_task_options *options,
               weir_task *id);

// Takes a block for a draft, from the room that is for inputs. `block` is in the draft's cell.
int draft_take_block(weir_pool *pool, weir_task id, uint64_t size, bool nonblocking,
                     block_id *block);
