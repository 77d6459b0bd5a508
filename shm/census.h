// What the leases are doing, as the books and the seats show it. It is not of one instant.
#pragma once

#include "shm/segment.h"

// What an idle lease holds counts as free. What is overdrawn is negative.
struct amounts census_free(const struct segment *segment);

// The amounts by name, without the worker that every lease needs.
struct resource_list census_name(const struct books *books, const struct amounts *amounts);
