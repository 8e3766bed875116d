/* LATENCY: the spikes over `latency-monitor-threshold`, by their cause, and the commands' histograms. */
#pragma once

#include "server/dispatch/command.h"

struct profiler;

typedef enum latency_cause { LATENCY_OF_COMMAND, LATENCY_OF_FAST_COMMAND, LATENCY_EVENTS } latency_cause;

enum { SPIKE_LIMIT = 160 };

/* The worst spike of each of the latest seconds that had any, oldest first. */
typedef struct latency_event {
    size_t count;
    struct spike {
        int64_t unix_seconds, duration_ms;
    } spikes[SPIKE_LIMIT];
    int64_t worst_ms; /* ever */
} latency_event;

/* Its context is the profiler. */
extern const command_family latency_commands;

void latency_add(struct profiler *profiler, latency_cause cause, int64_t duration_ms);
