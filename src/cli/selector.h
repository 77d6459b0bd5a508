// Which tasks a subcommand is to act on: ids and ranges of them, or all; and of those, the ones of
// a class or in some states.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <weir.h>

struct id_range {
    weir_task first;
    weir_task last;
};

struct selector {
    struct id_range *ranges; // in order, and apart. With no ids given, one has them all.
    size_t range_count;
    weir_task *named; // those that were given singly, and so must exist
    size_t named_count;
    const char *class_name; // or NULL
    unsigned states;        // a bit for each status; 0 is any
};

// Reads all the arguments. It is a mistake to give none.
const struct selector *selector_read(int argc, char **argv);

bool selector_has_id(const struct selector *selector, weir_task id);

// For a finished task, whose status is given in words.
bool selector_matches(const struct selector *selector, const char *class_name, const char *status);
