// weir status, tasks and demand: the pool's JSON reports, as they are or as tables.
#include <stdlib.h>
#include <string.h>

#include "base/resources.h"
#include "base/text.h"
#include "cli/cli.h"

enum { NAME_WIDTH_MAX = 40 };

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

// Safe for a terminal. Valid until the fourth call after this one.
static const char *text(const json_t *object, const char *key)
{
    static char buffers[4][4 * MESSAGE_SIZE];
    static unsigned next;

    const char *value = json_string_value(json_object_get(object, key)) ?: "-";
    return text_escape(buffers[next++ % COUNT_OF(buffers)], sizeof buffers[0], value,
                       strlen(value));
}

static int widest(const json_t *rows, const char *key, int least)
{
    size_t index;
    const json_t *row;
    json_array_foreach(rows, index, row)
        least = MAX(least, (int)strlen(text(row, key)));
    return MIN(least, NAME_WIDTH_MAX);
}

static struct figure amount(const char *resource, const json_t *value)
{
    int64_t fixed = json_is_integer(value)
                        ? json_integer_value(value) * AMOUNT_ONE
                        : ((int64_t)(json_real_value(value) * 2 * AMOUNT_ONE) + 1) / 2;
    return resources_figure(resource, fixed);
}

static void print_resources(json_t *resources)
{
    printf("\n%-12s %10s %10s\n", "RESOURCE", "TOTAL", "FREE");

    const char *name;
    const json_t *resource;
    json_object_foreach(resources, name, resource)
        printf("%-12s %10s %10s\n", name, amount(name, json_object_get(resource, "total")).text,
               amount(name, json_object_get(resource, "free")).text);
}

static void print_classes(const json_t *classes)
{
    int width = widest(classes, "name", 12);
    if (json_array_size(classes) > 0)
        printf("\n%-*s %10s %10s %10s\n", width, "CLASS", "CAP", "RUNNING", "QUEUED");

    size_t index;
    const json_t *class;
    json_array_foreach(classes, index, class) {
        bool capped = json_is_integer(json_object_get(class, "cap"));
        printf("%-*s %10s %10lld %10lld\n", width, text(class, "name"),
               capped ? units_amount(number(class, "cap") * AMOUNT_ONE).text : "-",
               number(class, "running"), number(class, "queued"));
    }
}

static void print_workers(const json_t *workers)
{
    if (json_array_size(workers) > 0)
        printf("\n%-12s %-10s %10s  %s\n", "WORKER", "STATE", "TASKS RUN", "CLASS");

    size_t index;
    const json_t *worker;
    json_array_foreach(workers, index, worker)
        printf("%-12lld %-10s %10lld  %s\n", number(worker, "pid"), text(worker, "state"),
               number(worker, "tasks_run"), text(worker, "class"));
}

static void print_status(const json_t *status)
{
    const json_t *memory = json_object_get(status, "shared_memory");
    printf("pool \"%s\" is %s: scheduler %lld, %s wake-ups, %s of %s shared memory in use\n",
           text(status, "pool"), text(status, "state"), number(status, "scheduler_pid"),
           text(status, "wakeups"), units_size(number(memory, "used")).text,
           units_size(number(memory, "total")).text);
    printf("log: %s\n", text(status, "log"));

    print_resources(json_object_get(status, "resources"));
    print_classes(json_object_get(status, "classes"));
    print_workers(json_object_get(status, "workers"));
}

static void print_tasks(const json_t *tasks)
{
    int width = widest(tasks, "class", 5);
    printf("%-18s  %-17s %8s %8s  %-*s  %s\n", "ID", "STATE", "PRIORITY", "AGE", width, "CLASS",
           "WORK");

    size_t index;
    const json_t *task;
    json_array_foreach(tasks, index, task) {
        char state[64];
        snprintf(state, sizeof state, number(task, "code") ? "%s (%lld)" : "%s",
                 text(task, "state"), number(task, "code"));

        char priority[16] = "-";
        if (json_is_integer(json_object_get(task, "priority")))
            snprintf(priority, sizeof priority, "%lld", number(task, "priority"));

        double age = json_real_value(json_object_get(task, "age_seconds"));
        printf("%-18s  %-17s %8s %8s  %-*s  %s\n", text(task, "id"), state, priority,
               units_duration((int64_t)(age * 10) * (SECOND_NS / 10)).text, width,
               text(task, "class"), text(task, "work"));
    }
}

static void print_needs(json_t *needs)
{
    const char *separator = "";
    const char *name;
    const json_t *value;
    json_object_foreach(needs, name, value) {
        printf("%s%s=%s", separator, name, amount(name, value).text);
        separator = ",";
    }
    puts(*separator ? "" : "cpu=0");
}

static void print_demand(const json_t *demand)
{
    size_t index;
    const json_t *item;

    printf("%10s %10s %10s  %s\n", "READY", "INFEASIBLE", "BACKLOG", "NEEDS");
    json_array_foreach(json_object_get(demand, "shapes"), index, item) {
        printf("%10lld %10lld %10lld  ", number(item, "ready"), number(item, "infeasible"),
               number(item, "backlog"));
        print_needs(json_object_get(item, "needs"));
    }

    json_array_foreach(json_object_get(demand, "actors"), index, item) {
        printf("actor %s of class %s is %s; it needs ", text(item, "name"), text(item, "class"),
               text(item, "state"));
        print_needs(json_object_get(item, "needs"));
    }

    json_array_foreach(json_object_get(demand, "groups"), index, item) {
        const json_t *bundles = json_object_get(item, "bundles");
        printf("group %s is %s, with %lld of %zu bundles and a minimum of %lld; the next needs ",
               text(item, "id"), text(item, "state"), number(item, "reserved"),
               json_array_size(bundles), number(item, "min"));
        print_needs(json_array_get(bundles, number(item, "reserved")));
    }

    if (json_is_true(json_object_get(demand, "cluster_full")))
        puts("some of it waits only for resources");
}

static int show(int argc, char **argv, const char *subject, void (*print)(const json_t *report))
{
    bool as_json = cli_read_flag(argc, argv, "json");
    cli_expect(argc, 0, 0);

    char *json;
    cli_check(weir_report(cli_connect(), subject, &json));
    json_t *report = as_json ? NULL : json_loads(json, 0, NULL);
    if (report)
        print(report);
    else
        puts(json);

    json_decref(report);
    free(json);
    return EXIT_SUCCESS;
}

int command_status(int argc, char **argv)
{
    return show(argc, argv, "status", print_status);
}

int command_tasks(int argc, char **argv)
{
    return show(argc, argv, "tasks", print_tasks);
}

int command_demand(int argc, char **argv)
{
    return show(argc, argv, "demand", print_demand);
}
