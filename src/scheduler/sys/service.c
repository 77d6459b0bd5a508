#include "scheduler/sys/service.h"

#include <string.h>
#include <unistd.h>

#include "scheduler/sys/helper.h"
#include "scheduler/sys/log.h"

// Each writes whole lines, shorter than a pipe's atomic size. Returns false if there were none.
static bool log_output(enum helper helper)
{
    static char text[64 * KIB];
    bool is_gateway = helper == HELPER_GATEWAY;
    int fd = (is_gateway ? &segment->control->gateway : &segment->control->writer)->output;
    ssize_t size = read(fd, text, sizeof text);
    if (size == 0)
        events_forget(fd);

    for (const char *line = text, *end = text + MAX(size, 0); line < end;) {
        const char *newline = memchr(line, '\n', end - line) ?: end;
        log_buffer(is_gateway ? "gateway: " : "journal: ", line, newline - line);
        line = newline + 1;
    }
    log_flush();
    return size > 0;
}

static void on_output(uint16_t helper)
{
    log_output(helper);
}

static void watch(const struct service *service)
{
    events_watch(service->entry->socket, service->on_request, 0);
    events_watch(service->entry->output, on_output, service->helper);
}

void service_resume(const struct service *service)
{
    if (service->entry->live && helper_resume(service->entry))
        watch(service);
    else if (service->entry->live)
        helper_vacate(service->entry);
}

int service_launch(const struct service *service)
{
    int error = helper_spawn(service->entry, service->helper, 0);
    if (error)
        log_line("%s", error_detail());
    else
        watch(service);
    return error;
}

void service_drain(const struct service *service)
{
    while (log_output(service->helper))
        continue;
}
