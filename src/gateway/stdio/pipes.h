// A command's streams at its target: pipes, relayed to and from submitter.c at its origin.
#pragma once

#include "gateway/membership/peers.h"

struct pipes;

// Fills in the command's ends, with -1 for any that could not be made. The caller closes those for
// stdout and stderr. That for stdin, which holds `input` if it is LOGGED, lasts until
// pipes_close().
struct pipes *pipes_open(const struct peer *peer, uint64_t task, Stdio kind, struct bytes input,
                         int ends[3]);

// Whether stdin came with the task, or has been asked for. That waits until the command has
// started, since a task that is returned could not give it back.
bool pipes_have_input(const struct pipes *pipes);
void pipes_ask_for_input(struct pipes *pipes);

// Sends what output is left, and frees them. Returns how much of its stdin the command has read.
uint64_t pipes_close(struct pipes *pipes);
