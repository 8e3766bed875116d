/* MONITOR: a line for each command, to the clients that have asked. */
#pragma once

#include "server/monitor/profiler.h"

/* Its context is the profiler. */
extern const command_family trace_commands;

void trace_command(profiler *profiler, const call *call);
