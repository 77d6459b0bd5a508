#include "scheduler/report/json.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "scheduler/state/totals.h"
#include "shm/accounting.h"

json_t *json_text(const char *text)
{
    char escaped[4 * MESSAGE_SIZE];
    return json_string(
        text_is_utf8(text) ? text : text_escape(escaped, sizeof escaped, text, strlen(text)));
}

// An id has more bits than many JSON readers keep of a number.
json_t *json_id(weir_task id)
{
    return id ? json_sprintf("%" PRIu64, id) : json_null();
}

json_t *json_resources(void)
{
    struct amounts free = accounting_free(segment);
    json_t *resources = json_object();
    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++) {
        int64_t total = totals_all()->of[resource];
        if (total > 0 || resource < RESOURCE_GPU)
            json_object_set_new(resources, totals_name(resource),
                                json_pack("{s:o, s:o}", "total", json_amount(total), "free",
                                          json_amount(MAX(free.of[resource], 0))));
    }
    return resources;
}
