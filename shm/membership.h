// Who a pool is among others, and how it reaches them. Fixed when the pool starts.
#pragma once

#include <limits.h>

#include "base/limits.h"

struct membership {
    char node[NODE_NAME_SIZE];
    char labels[LABELS_SIZE];
    char cluster[POOL_NAME_SIZE];
    char join[PATH_MAX]; // the brokers' URLs, or "" if it joins nothing

    // Absolute paths, or "".
    char key[PATH_MAX];
    char credentials[PATH_MAX];
    char tls_ca[PATH_MAX];
    char tls_cert[PATH_MAX];
    char tls_key[PATH_MAX];

    int64_t heartbeat_ns;
    int64_t node_timeout_ns;
    int64_t broker_timeout_ns;
    int64_t idle_exit_ns;
    int64_t founded_ns; // by the wall clock; it tells the pool from others of the same name
};
