// Fuzzes the parsers of what people type.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "scheduler/config/file.h"

static void check_round_trip(const char *text)
{
    struct resource_list list = {0};
    struct resource_list again = {0};
    char clean[2 * NEEDS_TEXT_SIZE];
    if (resources_parse(text, &list) < 0 || resources_amount(&list, "memory") >= 0)
        return;

    // Sizes are rounded when they are written; nothing else is.
    if (resources_parse(resources_format(&list, clean, sizeof clean), &again) == 0)
        for (int i = 0; i < list.count; i++)
            assert(list.items[i].amount == 0 ||
                   list.items[i].amount == resources_amount(&again, list.items[i].name));
    else
        assert(strlen(clean) >= NEEDS_TEXT_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    check_round_trip(text);

    int64_t value = 0;
    units_parse_duration(text, &value);
    assert(value >= 0);

    struct settings settings;
    settings_init(&settings);
    settings_assign(&settings, text);
    FILE *file = fmemopen(text, strlen(text) + 1, "r");
    config_read(&settings, file, "fuzz.ini");
    fclose(file);
    settings_complete(&settings, &(struct host){.cpu = AMOUNT_ONE, .memory_size = GIB});
    free(settings.classes);

    char escaped[64];
    text_escape(escaped, sizeof escaped, (const char *)data, size);
    assert(text_is_utf8(escaped) && !strchr(escaped, '\n'));
    free(text);
    return 0;
}
