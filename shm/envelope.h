// An inbound task is one that another node has sent here. Its input is an envelope, which holds all
// that the task would have found at home. It crosses hosts as it is, so its form is part of the
// protocol between them: little-endian, and each part padded to PAYLOAD_ALIGNMENT.
//
//     the header; a record for each dependency; the preamble; the input; the dependencies' outputs
//
// A large output is left out, and travels apart, as a value that goes to each node once. Its record
// has its id in whichever pool the envelope is in.
#pragma once

#include "shm/task.h"

// What a task is given, wherever it came from.
struct contents {
    weir_task id;        // as its submitter knows it
    int64_t deadline_ns; // how long after its submission here it may still start; or 0
    const unsigned char *preamble;
    size_t preamble_size;
    const unsigned char *input;
    size_t input_size;
};

// Whether an output of this size travels apart.
static inline bool envelope_leaves_out(size_t size)
{
    return size > 4 * KIB;
}

// Writes the envelope of a task of this pool, whose dependencies have finished, and returns its
// size. With `envelope` NULL it only measures.
size_t envelope_write(unsigned char *envelope, const struct segment *segment,
                      const struct contents *contents);

// False if it is not well formed.
bool envelope_read(const unsigned char *envelope, size_t size, struct contents *contents);

// The rest are for an envelope that envelope_read() has passed, and an index that its preamble has.

// Returns 0; or if the output is apart, the id of its value.
weir_task envelope_dependency(const unsigned char *envelope, size_t index, weir_result *result);

void envelope_set_value(unsigned char *envelope, size_t index, weir_task value);
