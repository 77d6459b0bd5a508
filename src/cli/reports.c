// weir status, tasks, nodes and demand: the pool's JSON reports, as they are or as tables.
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/resources.h"
#include "base/text.h"
#include "cli/commands.h"

enum { NAME_WIDTH_MAX = 40 };

// Safe for a terminal. Valid until the fourth call after this one.
static const char *text(const json_t *object, const char *key)
{
    static char buffers[4][4 * MESSAGE_SIZE];
    static unsigned next;

    const char *value = json_string_value(json_object_get(object, key)) ?: "-";
    return text_escape(buffers[next++ % COUNT_OF(buffers)], sizeof buffers[0], value,
                       strlen(value));
}

PRINTF_LIKE(1) static void print_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs(cli_colour(stdout, COLOUR_BOLD), stdout);
    vprintf(format, arguments);
    fputs(cli_colour(stdout, COLOUR_OFF), stdout);
    va_end(arguments);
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
    return resources_figure(resource, json_amount_value(value));
}

static void print_resources(json_t *resources)
{
    print_heading("\n%-12s %10s %10s\n", "RESOURCE", "TOTAL", "FREE");

    const char *name;
    const json_t *resource;
    json_object_foreach(resources, name, resource)
        printf("%-12s %10s %10s\n", name, amount(name, json_object_get(resource, "total")).text,
               amount(name, json_object_get(resource, "free")).text);
}

static void print_classes(const json_t *classes, bool is_node)
{
    int width = widest(classes, "name", 12);
    if (json_array_size(classes) > 0)
        print_heading("\n%-*s %10s %10s %10s%s\n", width, "CLASS", "CAP", "RUNNING", "QUEUED",
                      is_node ? "    SPILLED" : "");

    size_t index;
    const json_t *class;
    json_array_foreach(classes, index, class) {
        bool capped = json_is_integer(json_object_get(class, "cap"));
        printf("%-*s %10s %10lld %10lld", width, text(class, "name"),
               capped ? units_amount(json_integer_at(class, "cap") * AMOUNT_ONE).text : "-",
               json_integer_at(class, "running"), json_integer_at(class, "queued"));
        printf(is_node ? " %10lld\n" : "\n", json_integer_at(class, "spilled"));
    }
}

static void print_workers(const json_t *workers)
{
    if (json_array_size(workers) > 0)
        print_heading("\n%-12s %-10s %10s  %s\n", "WORKER", "STATE", "TASKS RUN", "CLASS");

    size_t index;
    const json_t *worker;
    json_array_foreach(workers, index, worker)
        printf("%-12lld %-10s %10lld  %s\n", json_integer_at(worker, "pid"), text(worker, "state"),
               json_integer_at(worker, "tasks_run"), text(worker, "class"));
}

static void print_status(const json_t *status)
{
    const json_t *memory = json_object_get(status, "shared_memory");
    printf("pool \"%s\" is %s: scheduler %lld, %s wake-ups, %s of %s shared memory in use\n",
           text(status, "pool"), text(status, "state"), json_integer_at(status, "scheduler_pid"),
           text(status, "wakeups"), units_size(json_integer_at(memory, "used")).text,
           units_size(json_integer_at(memory, "total")).text);
    printf("log: %s\n", text(status, "log"));

    const json_t *cluster = json_object_get(status, "cluster");
    if (json_is_object(cluster))
        printf("node \"%s\" of the cluster \"%s\", %s %s\n", text(status, "node"),
               text(json_object_get(cluster, "settings"), "cluster"),
               json_is_true(json_object_get(cluster, "connected")) ? "through" : "cut off from",
               text(json_object_get(cluster, "settings"), "join"));
    print_resources(json_object_get(status, "resources"));
    print_classes(json_object_get(status, "classes"), json_is_object(cluster));
    print_workers(json_object_get(status, "workers"));
}

static void print_tasks(const json_t *tasks)
{
    int width = widest(tasks, "class", 5);
    print_heading("%-18s  %-17s %8s %8s  %-*s  %s\n", "ID", "STATE", "PRIORITY", "AGE", width,
                  "CLASS", "WORK");

    size_t index;
    const json_t *task;
    json_array_foreach(tasks, index, task) {
        char state[64];
        snprintf(state, sizeof state, json_integer_at(task, "code") ? "%s (%lld)" : "%s",
                 text(task, "state"), json_integer_at(task, "code"));

        char priority[16] = "-";
        if (json_is_integer(json_object_get(task, "priority")))
            snprintf(priority, sizeof priority, "%lld", json_integer_at(task, "priority"));

        double age = json_real_value(json_object_get(task, "age_seconds"));
        printf("%-18s  %-17s %8s %8s  %-*s  %s\n", text(task, "id"), state, priority,
               units_duration((int64_t)(age * 10) * (SECOND_NS / 10)).text, width,
               text(task, "class"), text(task, "work"));
    }
}

static void print_needs(json_t *needs, const json_t *item)
{
    const char *separator = "";
    const char *name;
    const json_t *value;
    json_object_foreach(needs, name, value) {
        printf("%s%s=%s", separator, name, amount(name, value).text);
        separator = ",";
    }
    printf(json_string_at(item, "on") ? "%s, on %s\n" : "%s\n", *separator ? "" : "cpu=0",
           text(item, "on"));
}

static void print_demand(const json_t *demand)
{
    size_t index;
    const json_t *item;

    print_heading("%10s %10s %10s  %s\n", "READY", "INFEASIBLE", "BACKLOG", "NEEDS");
    json_array_foreach(json_object_get(demand, "shapes"), index, item) {
        printf("%10lld %10lld %10lld  ", json_integer_at(item, "ready"),
               json_integer_at(item, "infeasible"), json_integer_at(item, "backlog"));
        print_needs(json_object_get(item, "needs"), item);
    }

    json_array_foreach(json_object_get(demand, "actors"), index, item) {
        printf("actor %s of class %s is %s; it needs ", text(item, "name"), text(item, "class"),
               text(item, "state"));
        print_needs(json_object_get(item, "needs"), item);
    }

    json_array_foreach(json_object_get(demand, "groups"), index, item) {
        const json_t *bundles = json_object_get(item, "bundles");
        printf("group %s is %s, with %lld of %zu bundles and a minimum of %lld; the next needs ",
               text(item, "id"), text(item, "state"), json_integer_at(item, "reserved"),
               json_array_size(bundles), json_integer_at(item, "min"));
        print_needs(json_array_get(bundles, json_integer_at(item, "reserved")), item);
    }

    if (json_is_true(json_object_get(demand, "cluster_full")))
        puts("some of it waits only for resources");
    json_array_foreach(json_object_get(demand, "unanswered"), index, item)
        cli_warn("node \"%s\" did not answer, and is left out", json_string_value(item));
}

static void print_nodes(const json_t *nodes)
{
    int width = widest(nodes, "name", 12);
    print_heading("%-*s  %-9s %s\n", width, "NODE", "STATE", "FREE OF TOTAL, AND LABELS");

    size_t index;
    const json_t *node;
    json_array_foreach(nodes, index, node) {
        printf("%-*s  %-8s", width, text(node, "name"), text(node, "state"));
        const char *name;
        const json_t *resource;
        json_object_foreach(json_object_get(node, "resources"), name, resource)
            printf("  %s %s/%s", name, amount(name, json_object_get(resource, "free")).text,
                   amount(name, json_object_get(resource, "total")).text);
        printf(*text(node, "labels") ? "  %s" : "%s", text(node, "labels"));
        puts(json_is_true(json_object_get(node, "local")) ? "  (this one)" : "");
    }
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

int command_nodes(int argc, char **argv)
{
    return show(argc, argv, "nodes", print_nodes);
}
