// A bare echo through a NATS server.
#pragma once

#include "perf/broker.h"
#include "perf/contender.h"

struct contender nats_echo(const struct broker *broker, bool may_batch); // or send each at once
void nats_end_echo(const struct contender *echo);
