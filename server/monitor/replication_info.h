/* How a node shows its role, its links and its voters, in INFO and /metrics. Sentinel parses the first table. The
 * module of all three is the `failover`. */
#pragma once

#include "common/metric.h"

extern const metric role_metrics[];
extern const metric lag_metrics[];
extern const metric failover_metrics[];

/* For `applies` in their rows. */
bool applies_to_replica(const void *module);
