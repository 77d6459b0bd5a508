// A client's handle on whichever pool is running, and the checks of what that pool says.
#pragma once

#include <jansson.h>

#include "tests/journal_chaos/ledger.h"

enum { CLASS_SIZE = 16 };

extern weir_pool *handle;

// Drops the last handle, if there is one, and waits until a pool answers.
void handle_connect(void);

// Whether the call succeeded. An error other than WEIR_ECLOSED is a violation.
bool handle_check(int result, const char *call);

// The same for a call that names a task, which may have been pruned.
bool handle_check_task(int result, const char *call, task_serial serial);

// Whether a call has given WEIR_ECLOSED since the handle was made.
bool handle_is_closed(void);

// NULL if the pool has ended. It is valid until the next call.
const json_t *handle_report(const char *subject);

// Waits for the task, and checks its result and its log. Returns false if it must be asked again.
bool handle_collect(task_serial serial, int64_t timeout_ns);

// Each client has a class of its own, whose cap nobody else sets.
void handle_name_class(int client, char name[CLASS_SIZE]);
void handle_check_cap(int client);
