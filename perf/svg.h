// A plot of latency by percentile, for each scenario that has latencies.
#pragma once

#include <jansson.h>

void svg_write(FILE *file, json_t *scenarios);
