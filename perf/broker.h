// A private NATS server on loopback, with a cluster key beside it. It dies with this process.
#pragma once

#include <sys/types.h>

struct broker {
    char folder[32];
    char url[64];
    char join[80]; // these two are settings for a pool
    char key[64];
    pid_t pid;
};

// If it has been started before, it comes back on the same port. Returns 0 or an error.
int broker_start(struct broker *broker);
void broker_kill(struct broker *broker);

// Kills it, and removes its files.
void broker_remove(struct broker *broker);
