// A pool's metrics in Prometheus's text format.
#pragma once

#include <stdio.h>

#include <weir.h>

// Writes nothing if it fails.
int prometheus_write(weir_pool *pool, FILE *stream);
