// A bell is a word that processes sleep on. It is odd while somebody may be asleep.
//
//     sleeper                          waker
//     ticket = bell_announce(bell)     make the condition true
//     if the condition is false        bell_ring(bell)
//         bell_sleep(bell, ticket)
//
// Each side writes and then reads, so at least one sees the other. Ringing changes the word and
// wakes the sleepers in one system call, so a waker that dies has done both or neither.
#pragma once

#include "shm/board.h"

uint32_t bell_announce(struct bell *bell);

// Takes the announcement back. Only for a bell with a single sleeper.
void bell_retract(struct bell *bell, uint32_t ticket);

// Returns when the bell rings or the time runs out, and now and then for no reason.
void bell_sleep(struct bell *bell, uint32_t ticket, int64_t timeout_ns);

// Makes a system call only if a sleeper has announced itself, and returns whether one had.
bool bell_ring(struct bell *bell);
