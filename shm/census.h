// What the leases and groups hold, as the books and the seats show it. It is not of one instant.
#pragma once

#include "shm/segment.h"

// What an idle lease holds counts as free. What is overdrawn is negative.
struct amounts census_free(const struct segment *segment);

// The amounts by name, without the worker that every lease needs.
struct resource_list census_name(const struct books *books, const struct amounts *amounts);

// NULL, with the cause for WEIR_ENOENT, if there is no such group.
struct group_entry *census_find_group(struct books *books, weir_group id);
