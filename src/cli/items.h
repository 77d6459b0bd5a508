// The input of `weir map`: lines, or with -0 strings that end in a NUL. It is read ahead, within a
// bound, so that there is a total to show progress against.
//
// A line's ending may be LF or CR LF. Empty lines are skipped, and so is a byte-order mark.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void items_open(bool is_null_separated);

// Reads what has come. With `waits`, it blocks until something has.
void items_read(bool waits);

struct item {
    const char *text;    // valid until the next call of either function
    const char *problem; // if not NULL, why it cannot be an argument; the text is then its start
};

// False if there is none for now.
bool items_next(struct item *item);

// Whether the input has ended. Some items may be left.
bool items_are_all_read(void);

// How many there are in all: exactly once they are all read, and until then as the size of the
// file suggests; or 0 if nothing does.
uint64_t items_total(void);
