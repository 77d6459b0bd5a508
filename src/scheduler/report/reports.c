#include "scheduler/report/reports.h"

#include <string.h>

#include "base/error.h"
#include "scheduler/report/cluster.h"
#include "scheduler/report/demand.h"
#include "scheduler/report/metrics.h"
#include "scheduler/report/status.h"
#include "scheduler/report/tasks.h"
#include "scheduler/state/sweep.h"

static const struct {
    const char *subject;
    json_t *(*make)(void);
} reports[] = {
    {"status", report_status}, {"tasks", report_tasks},     {"demand", report_demand},
    {"nodes", report_nodes},   {"metrics", report_metrics},
};

int reports_write(const char *subject, char **text)
{
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        if (strcmp(subject, reports[i].subject) != 0)
            continue;

        sweep_unused();
        json_t *json = reports[i].make();
        *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(14));
        json_decref(json);
        return *text ? 0 : error_system("cannot write the report");
    }
    return error_set(WEIR_EINVAL, "there is no report on \"%s\"", subject);
}
