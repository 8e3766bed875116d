/* SLOWLOG: the latest commands that took long. */
#pragma once

#include "common/containers/list.h"
#include "server/dispatch/call.h"

struct profiler;

typedef struct slowlog {
    list_node entries; /* oldest first */
    size_t count;
    int64_t next_id;
    meter meter; /* a part of the clients' */
} slowlog;

/* Its context is the profiler. */
extern const command_family slowlog_commands;

void slowlog_init(slowlog *slowlog, meter *meter);
void slowlog_add(struct profiler *profiler, const call *call, int64_t duration_us);

/* Drops all but the newest `count`. */
void slowlog_trim(slowlog *slowlog, size_t count);
