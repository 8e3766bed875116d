/* Watches commands run: times them, counts their errors, and feeds COMMANDLOG, LATENCY and MONITOR.
 *
 * Reading the clock twice would add a third to a GET. So FAST commands are timed by sampling, and each call that is not
 * timed is taken to be as long as the last sample. One with a bulky request or reply may well be slow, and is always
 * timed. So is every call while a threshold is low enough for it to reach, and while anyone runs MONITOR. */
#pragma once

#include "common/containers/histogram.h"
#include "server/clients/clients.h"
#include "server/monitor/command_log.h"
#include "server/monitor/error_stats.h"
#include "server/monitor/info.h"
#include "server/monitor/latency.h"
#include "server/monitor/settings.h"

typedef struct profiler_host {
    const monitor_options *options;
    clients *clients;
    info *info;
    uint64_t seed;
} profiler_host;

typedef struct profiler {
    stats_hooks stats;
    profiler_host host;
    dispatcher *dispatcher;
    cluster_clock *clock;
    generator generator;
    uint64_t last_timed, last_failed_in_script; /* what the dispatcher's count of commands was after those */

    error_stats errors;
    command_log logs[COMMAND_LOG_KINDS];
    latency_event events[LATENCY_EVENTS];
} profiler;

/* Their module is the profiler. */
extern const metric profiler_metrics[];

/* Becomes the dispatcher's statistics hooks, and registers COMMANDLOG, SLOWLOG, LATENCY and MONITOR. */
profiler *profiler_create(profiler_host host);
void profiler_destroy(profiler *profiler);

/* Makes the next call of each command a timed one. Call it when the options change, or a client begins to MONITOR. */
void profiler_reconsider(profiler *profiler);

/* The microseconds that each of the command's calls took. NULL if it has not been called. */
const histogram *profiler_durations(known_command *known);

/* The argument as MONITOR and the command logs may show it: a password is redacted. */
slice profiler_shown_argument(const call *call, size_t index);
