/* Random commands for the simulation, over few enough keys that they keep meeting. */
#pragma once

#include "common/buffer.h"
#include "common/random.h"

/* The keys are k0, k1 and so on. */
enum { WORKLOAD_DATABASES = 3, WORKLOAD_KEYS = 120 };

/* Appends a line for cluster_run, or a few lines. */
void workload_append(buffer *lines, generator *random);
