#include "scheduler/config/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/policy.h"

enum { UNSET = -1 };
enum kind { COUNT, AMOUNT, DURATION, SIZE, ORDER, SWITCH, LIMITS };

static const struct key {
    const char *name;
    size_t offset;
    enum kind kind;
    const char *standard;
    int64_t min;
    int64_t max;
    const char *help;
} keys[] = {
#define SETTING_KEY(key, kind, standard, min, max, help) \
    {#key, offsetof(struct settings, key), kind, standard, min, max, help},
    SETTING_MAP(SETTING_KEY)};

static int64_t *field(struct settings *settings, const struct key *key)
{
    return (int64_t *)((char *)settings + key->offset);
}

// A misspelt order must not keep a pool from starting.
static void parse_order(struct settings *settings, const char *text)
{
#define ORDER_TEXT(name, text) text,
    static const char *const orders[] = {VICTIM_ORDER_MAP(ORDER_TEXT)};

    char copy[64];
    text_copy(copy, sizeof copy, text);
    for (char *underscore; (underscore = strchr(copy, '_'));)
        *underscore = '-';

    settings->warning[0] = '\0';
    for (settings->victim_order = COUNT_OF(orders) - 1; settings->victim_order >= 0;
         settings->victim_order--)
        if (strcasecmp(text_trim(copy), orders[settings->victim_order]) == 0)
            return;

    settings->victim_order = EVICT_LARGER_FIRST;
    snprintf(settings->warning, sizeof settings->warning,
             "warning: victim_order \"%s\" is none of %s, %s, %s and %s; using the first",
             text_trim(copy), orders[0], orders[1], orders[2], orders[3]);
}

static int parse_switch(const char *text, int64_t *value)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};

    char copy[64];
    text_copy(copy, sizeof copy, text);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text_trim(copy), words[i]) == 0) {
            *value = (int64_t)(i % 2);
            return 0;
        }
    }
    return error_set(WEIR_EINVAL, "\"%.64s\" is not on or off", text);
}

static int parse_limits(const char *text, int64_t *value)
{
    char copy[256];
    int64_t limits = 0;
    bool is_known = text_copy(copy, sizeof copy, text);
    for (char *rest = copy; rest;) {
        const char *word = text_trim(strsep(&rest, ", \t"));
        if (strcasecmp(word, "cpu") == 0)
            limits |= ENFORCE_CPU;
        else if (strcasecmp(word, "memory") == 0)
            limits |= ENFORCE_MEMORY;
        else
            is_known &= !*word || strcasecmp(word, "none") == 0 || strcasecmp(word, "off") == 0;
    }
    if (!is_known)
        return error_set(WEIR_EINVAL, "\"%.64s\" is not cpu, memory, cpu,memory or none", text);

    *value = limits;
    return 0;
}

// No shell has seen a "~" that comes from a file, or that follows "--set KEY=".
static int set_state_dir(struct settings *settings, const char *text)
{
    char copy[PATH_MAX];
    char given[PATH_MAX];
    bool fits = text_copy(copy, sizeof copy, text);
    const char *path = text_trim(copy);
    const char *home = text_starts_with(path, "~/") ? text_variable("HOME") : NULL;
    if (!fits || !path_format(given, "%s%s", home ?: "", path + (home != NULL)) ||
        (*given && !path_resolve(given, copy)))
        return error_system("cannot use the path");

    text_copy(settings->state_dir, sizeof settings->state_dir, *given ? copy : "");
    return 0;
}

static struct figure figure_of(enum kind kind, int64_t value)
{
    return kind == SIZE     ? units_size(value)
           : kind == AMOUNT ? units_amount(value)
                            : units_duration(value);
}

static int parse(struct settings *settings, const struct key *key, const char *text)
{
    static int (*const parsers[])(const char *, int64_t *) = {[AMOUNT] = units_parse_amount,
                                                              [DURATION] = units_parse_duration,
                                                              [SIZE] = units_parse_size};

    if (key->kind == COUNT)
        return units_parse_integer(text, key->min, key->max, field(settings, key));
    if (key->kind == SWITCH)
        return parse_switch(text, field(settings, key));
    if (key->kind == LIMITS)
        return parse_limits(text, field(settings, key));
    if (key->kind == ORDER) {
        parse_order(settings, text);
        return 0;
    }

    int64_t value;
    int error = parsers[key->kind](text, &value);
    if (error)
        return error;
    if (value < key->min || value > key->max)
        return error_set(WEIR_EINVAL, "\"%s\" is %s the limit of %s", text,
                         value < key->min ? "under" : "over",
                         figure_of(key->kind, value < key->min ? key->min : key->max).text);

    *field(settings, key) = value;
    return 0;
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        *field(settings, key) = UNSET;
        if (key->standard)
            parse(settings, key, key->standard);
    }
}

static struct class_settings *find_class(struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->class_count; i++)
        if (strcmp(settings->classes[i].name, name) == 0)
            return &settings->classes[i];

    struct class_settings class = {.cap = WEIR_NO_CAP, .weight = AMOUNT_ONE};
    if (!*name || !text_is_utf8(name) || !text_copy(class.name, sizeof class.name, name)) {
        error_describe("a class name must be 1 to %d bytes of UTF-8", CLASS_NAME_SIZE - 1);
        return NULL;
    }

    size_t count = settings->class_count + 1;
    struct class_settings *classes =
        count < CLASSES_MAX ? reallocarray(settings->classes, count, sizeof class) : NULL;
    if (!classes) {
        error_describe("more than %d classes are named", CLASSES_MAX - 1);
        return NULL;
    }

    settings->classes = classes;
    classes[settings->class_count] = class;
    return &classes[settings->class_count++];
}

// The class's name may itself hold dots.
static int set_class(struct settings *settings, char *name_and_key, const char *value)
{
    char *key = strrchr(name_and_key, '.');
    bool is_cap = key && strcasecmp(key + 1, "cap") == 0;
    if (!is_cap && (!key || strcasecmp(key + 1, "weight") != 0))
        return error_set(WEIR_EINVAL, "a class has no such key; it has cap and weight");
    *key = '\0';

    int cap = 0;
    int64_t weight = AMOUNT_ONE;
    int error = is_cap ? units_parse_cap(value, &cap) : units_parse_amount(value, &weight);
    if (weight == 0)
        return error_set(WEIR_EINVAL, "a weight must be more than 0; a cap of 0 pauses a class");

    struct class_settings *class = error ? NULL : find_class(settings, name_and_key);
    if (!class)
        return WEIR_EINVAL;

    class->has_cap |= is_cap;
    if (is_cap)
        class->cap = cap;
    else
        class->weight = weight;
    return 0;
}

static int set(struct settings *settings, char *name, const char *value)
{
    if (strncasecmp(name, "class.", strlen("class.")) == 0)
        return set_class(settings, name + strlen("class."), value);
    if (strcasecmp(name, "resources") == 0)
        return resources_parse(value, &settings->resources);

    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';

    if (strcasecmp(name, "state_dir") == 0)
        return set_state_dir(settings, value);

    struct suggestion suggestion = {.word = name};
    text_suggest(&suggestion, "state_dir");
    text_suggest(&suggestion, "resources");
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (strcasecmp(name, key->name) == 0)
            return parse(settings, key, value);
        text_suggest(&suggestion, key->name);
    }

    int error = membership_set(&settings->membership, &suggestion, value);
    if (error != WEIR_ENOENT)
        return error;
    if (suggestion.best)
        return error_set(WEIR_EINVAL, "no such setting; did you mean %s?", suggestion.best);
    return error_set(WEIR_EINVAL, "no such setting; `weir start --help` lists them");
}

int settings_set(struct settings *settings, const char *key, const char *value)
{
    char name[2 * CLASS_NAME_SIZE];
    text_copy(name, sizeof name, key);

    int error = set(settings, text_trim(name), value);
    return error ? error_set(error, "%.300s: %s", key, error_detail()) : 0;
}

int settings_assign(struct settings *settings, const char *assignment)
{
    // The value of "resources" holds an '=', and so may the name of a class.
    bool of_class = strncasecmp(assignment, "class.", strlen("class.")) == 0;
    const char *equals = of_class ? strrchr(assignment, '=') : strchr(assignment, '=');
    if (!equals)
        return error_set(WEIR_EINVAL, "\"%.300s\" is not KEY=VALUE", assignment);

    char key[2 * CLASS_NAME_SIZE];
    text_copy(key, MIN(sizeof key, (size_t)(equals - assignment) + 1), assignment);
    return settings_set(settings, text_trim(key), equals + 1);
}

int settings_restore_cap(struct settings *settings, const char *class_name, int cap)
{
    struct class_settings *class = find_class(settings, class_name);
    if (!class)
        return WEIR_EINVAL;
    if (!class->has_cap)
        class->cap = cap;
    return !class->has_cap;
}

int settings_restore_total(struct settings *settings, const char *resource, const char *total)
{
    if (resources_amount(&settings->resources, resource) >= 0)
        return 0;

    char text[NEEDS_TEXT_SIZE];
    snprintf(text, sizeof text, "%s=%s", resource, total);
    return resources_parse(text, &settings->resources) ?: 1;
}

static void unless_set(int64_t *setting, int64_t value)
{
    if (*setting == UNSET)
        *setting = value;
}

int settings_complete(struct settings *settings, const struct host *host)
{
    int error = resources_default(&settings->resources, "cpu", host->cpu);
    error =
        error ?: resources_default(&settings->resources, "memory", host->memory_size * AMOUNT_ONE);
    if (error)
        return error;

    int64_t cpus = howmany(resources_amount(&settings->resources, "cpu"), AMOUNT_ONE);
    int64_t real_cpus = MIN(cpus, howmany(host->cpu, AMOUNT_ONE));
    unless_set(&settings->workers_max,
               MIN(MAX(MAX(4 * cpus, 256), settings->workers), WORKERS_MAX));
    unless_set(&settings->workers, MIN(real_cpus, settings->workers_max));
    unless_set(&settings->spin,
               host->has_quota && host->cpu <= AMOUNT_ONE ? 0 : 100 * MICROSECOND_NS);
    unless_set(&settings->shared_memory,
               MAX(MIN(host->memory_size / 2, 64 * (int64_t)GIB), (int64_t)SHARED_MEMORY_MIN));
    unless_set(&settings->client_memory, settings->shared_memory / 2);

    // Without a journal the logs are in the runtime folder, which is often in memory.
    settings->task_log_size = settings->log_size;
    unless_set(&settings->task_log_size, settings->journal ? GIB : 4 * MIB);
    unless_set(&settings->log_size, 4 * MIB);
    unless_set(&settings->retain_logs, settings->journal ? 64 * GIB : 256 * MIB);

    if (settings->memory_limit > 0 && settings->memory_limit < (int64_t)MIB)
        return error_set(WEIR_EINVAL,
                         "memory_limit is %s, too little for any task; write a unit, as in 512M",
                         units_size(settings->memory_limit).text);
    if (settings->workers > settings->workers_max)
        return error_set(WEIR_EINVAL, "workers (%d) is more than workers_max (%d)",
                         (int)settings->workers, (int)settings->workers_max);
    if (settings->client_memory > settings->shared_memory)
        return error_set(WEIR_EINVAL, "client_memory (%s) is more than shared_memory (%s)",
                         units_size(settings->client_memory).text,
                         units_size(settings->shared_memory).text);

    unless_set(&settings->node_timeout, MAX(3 * SECOND_NS, 10 * settings->heartbeat));

    struct membership *own = &settings->membership;
    own->heartbeat_ns = settings->heartbeat;
    own->node_timeout_ns = settings->node_timeout;
    own->broker_timeout_ns = settings->broker_timeout;
    own->idle_exit_ns = settings->idle_exit;
    return membership_complete(own);
}

void settings_print_help(FILE *stream)
{
    fprintf(stream, "  %-19s %s\n", "resources", "as --resources");
    fprintf(stream, "  %-19s %s\n", "class.NAME.cap", "as --cap");
    fprintf(stream, "  %-19s %s\n", "class.NAME.weight", "its share when classes compete (1)");
    fprintf(stream, "  %-19s %s\n", "state_dir",
            "for journals and their logs ($WEIR_STATE_DIR, else ~/.local/state/weir)");
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        fprintf(stream, key->standard ? "  %-19s %s (%s)\n" : "  %-19s %s\n", key->name, key->help,
                key->standard);
#define TEXT_SETTING_HELP(key, kind, help) fprintf(stream, "  %-19s %s\n", #key, help);
    TEXT_SETTING_MAP(TEXT_SETTING_HELP)
}
