/* The fields of Redis's INFO about what Lapse never has or does. Monitoring agents expect them, and some fail or raise
 * an alert without them. The rows need no module. */
#pragma once

#include "common/metric.h"

extern const metric constant_metrics[];
