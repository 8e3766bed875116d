/* How stale a replica is: the figure, and the bound past which it refuses reads. */
#pragma once

#include "common/metric.h"

struct node;

/* Their module is the node. */
extern const metric lag_metrics[];

/* Until when the node may answer reads unless more comes from its primary, on the cluster clock. */
int64_t lag_fresh_until_ms(const struct node *node);
