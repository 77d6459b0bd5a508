// For the programs that write or read JSON. The library does neither.
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"

// What is not UTF-8 is escaped.
static inline json_t *json_text(const char *text)
{
    char escaped[4 * MESSAGE_SIZE];
    return json_string(
        text_is_utf8(text) ? text : text_escape(escaped, sizeof escaped, text, strlen(text)));
}

// An id has more bits than many JSON readers keep of a number. It is null for 0.
static inline json_t *json_id(uint64_t id)
{
    return id ? json_sprintf("%" PRIu64, id) : json_null();
}

static inline json_t *json_amount(int64_t amount)
{
    return amount % AMOUNT_ONE ? json_real((double)amount / AMOUNT_ONE)
                               : json_integer(amount / AMOUNT_ONE);
}

static inline int64_t json_amount_value(const json_t *json)
{
    return json_is_integer(json) ? json_integer_value(json) * AMOUNT_ONE
                                 : ((int64_t)(json_real_value(json) * 2 * AMOUNT_ONE) + 1) / 2;
}

static inline json_int_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

// NULL unless it is a string.
static inline const char *json_string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
