#include "tests/journal_chaos/handle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { CONNECT_PAUSE_US = 2000, LOG_SIZE_MAX = 16384 };

weir_pool *handle;
static bool is_closed;

void handle_connect(void)
{
    weir_disconnect(handle);
    is_closed = false;

    int error;
    while (usleep(CONNECT_PAUSE_US), (error = weir_connect(NULL, &handle)) < 0)
        if (error != WEIR_ENOPOOL && error != WEIR_ECLOSED)
            handle_check(error, "weir_connect");
}

bool handle_check(int result, const char *call)
{
    if (result < 0 && result != WEIR_ECLOSED) {
        violation(0, "%s gave %d: %s", call, result, weir_error_detail());
        _exit(EXIT_FAILURE);
    }

    is_closed |= result == WEIR_ECLOSED;
    return result >= 0;
}

bool handle_check_task(int result, const char *call, task_serial serial)
{
    if (result != WEIR_ESTALE)
        return handle_check(result, call);

    ledger_report_unknown(serial);
    return false;
}

bool handle_is_closed(void)
{
    return is_closed;
}

const json_t *handle_report(const char *subject)
{
    static json_t *report;
    char *text;
    if (!handle_check(weir_report(handle, subject, &text), "weir_report"))
        return NULL;

    json_decref(report);
    report = json_loads(text, 0, NULL);
    free(text);
    return report;
}

// Each attempt may have printed the line, and the last one must have.
static bool is_own_log(task_serial serial, const char *log)
{
    char own[LINE_SIZE];
    ledger_write_line(serial, own);
    for (const char *line = log; (line = strstr(line, "serial ")); line++)
        if (!text_starts_with(line, own))
            return false;
    return strstr(log, own) || ledger->is_pruned;
}

static void check_log(task_serial serial)
{
    int fd = file_create_unnamed("log");
    if (handle_check_task(weir_logs(handle, ledger->records[serial].id, fd), "weir_logs", serial)) {
        char log[LOG_SIZE_MAX] = "";
        if (pread(fd, log, sizeof log - 1, 0) < 0 || !is_own_log(serial, log))
            violation(serial, "a command has the log \"%.1000s\"", log);
    }
    file_close(&fd);
}

bool handle_collect(task_serial serial, int64_t timeout_ns)
{
    const struct record *record = &ledger->records[serial];
    bool has_status = record->outcome != 0;
    weir_result result;
    int error = weir_wait(handle, record->id, timeout_ns, &result);
    if (error == WEIR_EAGAIN && has_status)
        violation(serial, "a task that had its final status is unfinished again");
    if (error == WEIR_EAGAIN || !handle_check_task(error, "weir_wait", serial))
        return error == WEIR_ESTALE;

    ledger_report(serial, &result);
    if (record->plan.is_command && result.status == WEIR_DONE)
        check_log(serial);
    handle_check(weir_release(handle, record->id), "weir_release");
    return true;
}

void handle_name_class(int client, char name[CLASS_SIZE])
{
    snprintf(name, CLASS_SIZE, "own-%d", client);
}

void handle_check_cap(int client)
{
    const json_t *status = handle_report("status");
    if (!status)
        return;

    char name[CLASS_SIZE];
    handle_name_class(client, name);

    json_int_t cap = 0;
    size_t index;
    const json_t *class;
    json_array_foreach(json_object_get(status, "classes"), index, class)
        if (strcmp(json_string_value(json_object_get(class, "name")), name) == 0)
            cap = json_integer_value(json_object_get(class, "cap"));

    uint32_t possible = ledger->accounts[client].possible_caps;
    if (!(possible >> cap & 1))
        violation(0, "an acknowledged cap is gone: %s has %lld, and may have those of the mask %#x",
                  name, cap, possible);
}
