/* Random commands for the simulation, over few enough keys that they keep meeting. */
#pragma once

#include "common/containers/buffer.h"
#include "common/random.h"

/* The keys are k0, k1 and so on. */
enum { WORKLOAD_DATABASES = 3, WORKLOAD_KEYS = 120 };

/* The members of collections are the numbers below this, in this form. */
enum { WORKLOAD_MEMBERS = 3000 };
#define WORKLOAD_MEMBER_FORMAT "%099d"

/* Appends the pattern, with something random for each of the letters that workload.c lists. */
void workload_expand(buffer *lines, generator *random, const char *pattern);

/* Appends a line for cluster_run, or a few lines. */
void workload_append(buffer *lines, generator *random);
