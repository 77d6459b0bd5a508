// Numbers as people type them. Parsing is exact and does not follow the locale.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND_NS ((int64_t)1000)
#define MILLISECOND_NS (1000 * MICROSECOND_NS)
#define SECOND_NS (1000 * MILLISECOND_NS)
#define NEVER_NS INT64_MAX
#define LONG_AGO_NS (INT64_MIN / 4) // a restored task may be from before the clock's 0

// Amounts of a resource are fixed point, so that ten shares of 0.1 make exactly 1.
#define AMOUNT_ONE ((int64_t)10000)

// Each returns 0, or WEIR_EINVAL with a sentence that says what would be right.
int units_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);
int units_parse_cap(const char *text, int *cap);                  // 4, none
int units_parse_amount(const char *text, int64_t *amount);        // 2, 0.25
int units_parse_size(const char *text, int64_t *size);            // 4096, 512M, 1.5 GiB
int units_parse_duration(const char *text, int64_t *duration_ns); // 250ms, 1.5s, 90 (seconds)

// Returned by value, so that it can be formatted within an argument list.
struct figure {
    char text[32];
};

struct figure units_amount(int64_t amount);
struct figure units_size(uint64_t size);
struct figure units_duration(int64_t duration_ns);

// The time `duration_ns` after `start_ns`, or NEVER_NS if that is out of range.
static inline int64_t time_after(int64_t start_ns, int64_t duration_ns)
{
    int64_t sum;
    return __builtin_add_overflow(start_ns, duration_ns, &sum) ? NEVER_NS : sum;
}
