// Waits for descriptors to become readable: with io_uring, or with epoll where that is refused.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Called for as long as the descriptor is readable, once in each round.
typedef void event_handler(uint16_t subject);

bool events_open(void);
bool events_use_io_uring(void);

void events_watch(int fd, event_handler *handler, uint16_t subject);

// After this its handler is not called, even in the present round. Any `fd` is allowed.
void events_forget(int fd);

// Forgets the descriptor, and closes it with file_close().
void events_close(int *fd);

void events_wait(int64_t timeout_ns);
void events_dispatch(void);
