/* The figures that come from the operating system. */
#pragma once

#include "common/metric.h"

/* They need no module. */
extern const metric process_metrics[];
