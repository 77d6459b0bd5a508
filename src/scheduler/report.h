// The pool's state as JSON. docs/commands.md lists the fields, which only ever grow in number.
#pragma once

#include <jansson.h>

#include "base/json.h"
#include "shm/control.h"

// `*text` is to be freed.
int report_write(const char *subject, char **text);

// For the reports.
json_t *json_text(const char *text);
json_t *json_id(weir_task id);
json_t *report_resources(void);
uint64_t report_count_queued(channel_id channel);    // those in its lanes
uint64_t report_count_dependent(channel_id channel); // those that wait for others

// report_tasks.c
json_t *report_tasks(void);

// report_demand.c
json_t *report_demand(void);

// report_cluster.c
json_t *report_cluster(void);
json_t *report_nodes(void); // this one; the gateway adds the others

// report_metrics.c
json_t *report_metrics(void);
