#include "cli/tables.h"

#include <stdarg.h>
#include <string.h>

#include "base/limits.h"
#include "base/text.h"
#include "cli/cli.h"

const char *table_text(const json_t *object, const char *key)
{
    static char buffers[4][4 * MESSAGE_SIZE];
    static unsigned next;

    const char *value = json_string_value(json_object_get(object, key)) ?: "-";
    return text_escape(buffers[next++ % COUNT_OF(buffers)], sizeof buffers[0], value,
                       strlen(value));
}

int table_widest(const json_t *rows, const char *key, int least)
{
    size_t index;
    const json_t *row;
    json_array_foreach(rows, index, row)
        least = MAX(least, (int)strlen(table_text(row, key)));
    return MIN(least, TABLE_NAME_WIDTH_MAX);
}

void table_print_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs(cli_colour(stdout, COLOUR_BOLD), stdout);
    vprintf(format, arguments);
    fputs(cli_colour(stdout, COLOUR_OFF), stdout);
    va_end(arguments);
}

struct task_columns table_fit_tasks(const json_t *tasks)
{
    return (struct task_columns){table_widest(tasks, "id", 2), table_widest(tasks, "class", 5)};
}

void table_print_task_heading(struct task_columns columns)
{
    table_print_heading("%-*s  %-17s %8s %8s %8s %8s %9s  %-*s  %s\n", columns.id_width, "ID",
                        "STATE", "PRIORITY", "AGE", "RUN", "CPU", "PEAK", columns.class_width,
                        "CLASS", "WORK");
}

static struct figure duration_at(const json_t *task, const char *key, int64_t step_ns)
{
    int64_t duration_ns = (int64_t)(json_number_at(task, key) * SECOND_NS);
    return json_is_number(json_object_get(task, key))
               ? units_duration(duration_ns / step_ns * step_ns)
               : (struct figure){"-"};
}

void table_print_task(struct task_columns columns, const json_t *task)
{
    char state[64];
    snprintf(state, sizeof state, json_integer_at(task, "code") ? "%s (%lld)" : "%s",
             table_text(task, "state"), json_integer_at(task, "code"));

    char priority[16] = "-";
    if (json_is_integer(json_object_get(task, "priority")))
        snprintf(priority, sizeof priority, "%lld", json_integer_at(task, "priority"));

    json_int_t peak_size = json_integer_at(task, "peak_memory");
    printf("%-*s  %-17s %8s %8s %8s %8s %9s  %-*s  %s\n", columns.id_width, table_text(task, "id"),
           state, priority, duration_at(task, "age_seconds", SECOND_NS / 10).text,
           duration_at(task, "run_seconds", MILLISECOND_NS).text,
           duration_at(task, "cpu_seconds", MILLISECOND_NS).text,
           peak_size ? units_size(peak_size).text : "-", columns.class_width,
           table_text(task, "class"),
           table_text(task, json_string_at(task, "name") ? "name" : "work"));
}
