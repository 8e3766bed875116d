/* The rows of metrics as Prometheus series. common/metric.h says how they are named. */
#pragma once

#include "server/monitor/info.h"

/* Every series that applies now, in Prometheus's text format. */
void exposition_print(const info *info, buffer *text);

/* Appends the name of the row's series with its labels, if it has one. */
void exposition_describe(const metric *row, buffer *text);
