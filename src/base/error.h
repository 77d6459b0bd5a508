// An error is a WEIR_E... code, returned, and a sentence about its cause, kept for each thread.
#pragma once

#include <weir.h>

#include "base/macros.h"

// Each sets the sentence. An argument may be error_detail() itself, to add context to it.
__attribute__((cold)) void error_describe(const char *format, ...) PRINTF_LIKE(1);
__attribute__((cold)) void error_describe_errno(const char *format, ...)
    PRINTF_LIKE(1); // adds ": " and errno's text

#define error_set(code, ...) (error_describe(__VA_ARGS__), (code))
#define error_system(...) (error_describe_errno(__VA_ARGS__), WEIR_ESYSTEM)

// `size` is that of a table whose entry 0 means "none".
#define error_table_full(what, size) \
    error_set(WEIR_ELIMIT, "the pool has reached its limit of %d %s", (size)-1, what)

const char *error_detail(void);
const char *status_name(int status);

// The status in words, and then its cause unless that is "".
char *status_explain(char *buffer, size_t size, int status, const char *cause);

static inline bool error_is_lack_of_room(int error)
{
    return error == WEIR_EAGAIN || error == WEIR_EFULL;
}
