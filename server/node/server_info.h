/* The Server section of INFO. Its module is the node. */
#pragma once

#include "common/metric.h"

extern const metric server_metrics[];
