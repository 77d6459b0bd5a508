// What the leases and groups hold, as the control region and the worker slots show it. It is not of
// one instant.
#pragma once

#include "shm/segment.h"

// What an idle lease holds counts as free. What is overdrawn is negative.
struct amounts accounting_free(const struct segment *segment);

// The amounts by name, without the worker that every lease needs.
struct resource_list accounting_name(const struct control *control, const struct amounts *amounts);

// As text that gives the very same needs when it is read, where resources_format() is for people.
char *accounting_write_needs(const struct control *control, const struct amounts *needs,
                             char text[NEEDS_TEXT_SIZE]);

// NULL, with the cause for WEIR_ENOENT, if there is no such group.
const struct group_entry *accounting_find_group(const struct control *control, weir_group id);
