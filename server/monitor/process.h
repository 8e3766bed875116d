/* The figures that come from the operating system. */
#pragma once

#include <limits.h>

#include "common/metric.h"

/* They need no module. */
/* Read once, since they do not change. */
typedef struct process_names {
    char system[256], executable[PATH_MAX];
} process_names;

void process_names_read(process_names *names);

/* Their module is the process_names. */
extern const metric process_metrics[];
