// The streams of a inbound task that is a command: pipes here, relayed to and from streams.c at its
// origin.
#pragma once

#include "gateway/membership/peers.h"

struct pipes;

// Fills in the command's ends, with -1 for any that could not be made. The caller closes those for
// stdout and stderr. That for stdin stays open until pipes_close().
struct pipes *pipes_open(struct peer *peer, uint64_t outbound_task, Terms__Streams kind,
                         struct body envelope, int ends[3]);

// Whether stdin came with the task, or has been asked for. That waits until the command has
// started, since a refusal could not give it back.
bool pipes_have_input(const struct pipes *pipes);
void pipes_ask_for_input(struct pipes *pipes);

// INPUT or WRITTEN.
void pipes_on_message(struct pipes *pipes, const Message *message, struct body body);

// Sends what output is left, and frees them. Returns how much of its stdin the command has read.
uint64_t pipes_close(struct pipes *pipes);
