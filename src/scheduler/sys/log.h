// The pool's log. A line is one write, with control characters escaped. A full log moves aside.
#pragma once

#include "base/macros.h"

// Begins a log in the folder, and moves aside any that is there. Returns it, or an error.
int log_open(const char *folder_path);

void log_line(const char *format, ...) PRINTF_LIKE(1);

// The same for many lines at a time: they are written when the buffer fills, or by log_flush().
void log_buffer(const char *prefix, const char *text, size_t length);
void log_flush(void);

// What a line begins with. The keeper writes its own.
const char *log_stamp(void);
