/* The logs of COMMANDLOG: the latest commands that took long, had a large request, or made a large reply. SLOWLOG shows
 * the first of them. */
#pragma once

#include "common/containers/list.h"
#include "server/dispatch/call.h"
#include "server/monitor/settings.h"

struct profiler;

typedef struct command_log {
    list_node entries; /* oldest first */
    size_t count;
    int64_t next_id;
    meter meter; /* a part of the clients' */
} command_log;

/* Their context is the profiler. */
extern const command_family command_log_commands;

void command_log_init(command_log *log, meter *meter);

/* Logs the call if `amount`, its microseconds or bytes, reaches that log's threshold. */
void command_log_consider(struct profiler *profiler, command_log_kind kind, const call *call, int64_t amount);

/* Drops all but the newest `count`. */
void command_log_trim(command_log *log, size_t count);
