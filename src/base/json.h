// For the programs that write or read JSON. The library does neither.
#pragma once

#include <jansson.h>

#include "base/units.h"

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
