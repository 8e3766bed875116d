/* The figures that come from the operating system and the allocator. */
#pragma once

#include "common/metric.h"

/* Its module is the node's memory_account. */
extern const metric process_metrics[];
