// An identity is the setting in which a queue's tasks run. Workers that run functions serve one
// identity each, so two queues share workers exactly when their identities are byte for byte the
// same.
//
// It travels as a sealed file of strings, each a letter that says what it is, its text and a NUL.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct identity {
    const char *directory;
    const char *umask;       // in octal
    const char *library;     // an absolute path, or NULL
    const char *fingerprint; // changes whenever the library's content does
    const char *setup;
    const char *const *program; // the queue's command or its worker command; may be empty
    const char *const *environment;
    void *memory[2]; // what identity_free() frees
};

// The pool sets these "NAME=value" strings itself, so they are no part of an identity.
bool identity_is_pools_variable(const char *variable);
void identity_unset_pools_variables(void);

// The fingerprint of a file. Any write to it, or a new file in its place, changes it.
struct fingerprint {
    char text[128];
};
struct fingerprint identity_fingerprint(const struct stat *status);

// Returns a descriptor, or an error.
int identity_seal(const struct identity *identity);

int identity_load(int fd, struct identity *identity);
void identity_free(struct identity *identity);

// Takes over `bytes`, which came from malloc() and have a NUL after them, even if it fails.
int identity_decode(char *bytes, size_t size, struct identity *identity);
