#include "base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

enum { NUMBER_SIZE = 64, DIGITS_MAX = 20 };

struct unit {
    const char *names; // each between spaces
    int64_t scale;
};

struct quantity {
    const char *hint;
    int64_t max;
    bool exact; // refuse what falls between two steps, rather than round it up
    struct unit units[8];
};

static const struct quantity amounts = {
    .hint = "a number such as 2 or 0.25, in steps of 0.0001, up to a billion",
    .max = AMOUNT_ONE * 1000 * 1000 * 1000,
    .exact = true,
    .units = {{"  ", AMOUNT_ONE}},
};

static const struct quantity sizes = {
    .hint = "a size such as 4096, 512M or 1.5GiB, up to 256T",
    .max = 256 * KIB * GIB,
    .units = {{"  b ", 1},
              {" k kb ki kib ", KIB},
              {" m mb mi mib ", MIB},
              {" g gb gi gib ", GIB},
              {" t tb ti tib ", 1024 * GIB}},
};

static const struct quantity durations = {
    .hint = "a duration such as 250ms, 1.5s, 10m or 2h, up to 70 years",
    .max = INT64_MAX / 4,
    .units = {{" ns ", 1},
              {" us µs μs ", MICROSECOND_NS},
              {" ms ", MILLISECOND_NS},
              {"  s sec secs second seconds ", SECOND_NS},
              {" m min mins minute minutes ", 60 * SECOND_NS},
              {" h hr hour hours ", 3600 * SECOND_NS},
              {" d day days ", 86400 * SECOND_NS}},
};

static int64_t unit_scale(const struct quantity *quantity, const char *name)
{
    char word[NUMBER_SIZE + 2];
    snprintf(word, sizeof word, " %s ", name);

    for (const struct unit *unit = quantity->units; unit->names; unit++)
        if (strcasestr(unit->names, word) && !strchr(name, ' '))
            return unit->scale;
    return 0;
}

static bool parse(const struct quantity *quantity, const char *text, int64_t *value)
{
    char copy[NUMBER_SIZE];
    if (!text_copy(copy, sizeof copy, text))
        return false;

    __int128 digits = 0;
    __int128 divisor = 1;
    int count = 0;
    bool after_point = false;
    char *next = text_trim(copy);
    for (next += *next == '+'; count <= DIGITS_MAX; next++) {
        if (*next == '.' && !after_point) {
            after_point = true;
        } else if (*next >= '0' && *next <= '9') {
            digits = digits * 10 + (*next - '0');
            divisor *= after_point ? 10 : 1;
            count++;
        } else {
            break;
        }
    }

    int64_t scale = unit_scale(quantity, text_trim(next));
    if (count == 0 || scale == 0 || (quantity->exact && digits * scale % divisor != 0))
        return false;

    __int128 scaled = howmany(digits * scale, divisor);
    if (scaled > quantity->max)
        return false;

    *value = (int64_t)scaled;
    return true;
}

static int parse_or_explain(const struct quantity *quantity, const char *text, int64_t *value)
{
    if (!parse(quantity, text, value))
        return error_set(WEIR_EINVAL, "\"%.64s\" is not %s", text, quantity->hint);
    return 0;
}

int units_parse_amount(const char *text, int64_t *amount)
{
    return parse_or_explain(&amounts, text, amount);
}

int units_parse_size(const char *text, int64_t *size)
{
    return parse_or_explain(&sizes, text, size);
}

int units_parse_duration(const char *text, int64_t *duration_ns)
{
    return parse_or_explain(&durations, text, duration_ns);
}

int units_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
    char copy[NUMBER_SIZE];
    bool whole = text_copy(copy, sizeof copy, text);
    char *start = text_trim(copy);
    char *end;

    errno = 0;
    int64_t number = strtoll(start, &end, 10);
    if (!whole || errno || end == start || *end || number < min || number > max)
        return error_set(WEIR_EINVAL,
                         "\"%.64s\" is not a whole number from %" PRId64 " to %" PRId64, text, min,
                         max);

    *value = number;
    return 0;
}

int units_parse_cap(const char *text, int *cap)
{
    char copy[NUMBER_SIZE];
    text_copy(copy, sizeof copy, text);

    int64_t value = WEIR_NO_CAP;
    if (strcasecmp(text_trim(copy), "none") != 0 && units_parse_integer(text, 0, INT32_MAX, &value))
        return error_set(WEIR_EINVAL,
                         "\"%.64s\" is not a cap: a whole number from 0 to 2147483647, or none",
                         text);

    *cap = (int)value;
    return 0;
}

// `value` / `scale` to `places` decimals, less trailing zeros.
static struct figure decimal(uint64_t value, uint64_t scale, int places, const char *unit)
{
    uint64_t steps = 1;
    for (int i = 0; i < places; i++)
        steps *= 10;
    uint64_t rounded = ((unsigned __int128)value * steps + scale / 2) / scale;

    struct figure figure;
    int length = snprintf(figure.text, sizeof figure.text, "%" PRIu64 ".%0*" PRIu64,
                          rounded / steps, places, rounded % steps);
    while (figure.text[length - 1] == '0')
        length--;
    length -= figure.text[length - 1] == '.';

    snprintf(figure.text + length, sizeof figure.text - length, "%s", unit);
    return figure;
}

struct figure units_amount(int64_t amount)
{
    return decimal(MAX(amount, 0), AMOUNT_ONE, 4, "");
}

struct figure units_size(uint64_t size)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int step = size ? (63 - __builtin_clzll(size)) / 10 : 0;
    return decimal(size, (uint64_t)1 << (10 * step), 2, names[step]);
}

struct figure units_duration(int64_t duration_ns)
{
    static const struct unit steps[] = {
        {"h", 3600 * SECOND_NS}, {"m", 60 * SECOND_NS},  {"s", SECOND_NS},
        {"ms", MILLISECOND_NS},  {"us", MICROSECOND_NS}, {"ns", 1},
    };

    const struct unit *step = steps;
    while (step->scale > (duration_ns > 0 ? duration_ns : SECOND_NS))
        step++;
    return decimal(MAX(duration_ns, 0), step->scale, 2, step->names);
}
