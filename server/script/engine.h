/* Runs Lua scripts: EVAL, EVALSHA, FCALL and SCRIPT. A script's changes are one group in the store, and no key expires
 * or is evicted while it runs. */
#pragma once

#include "common/log.h"
#include "server/dispatch/dispatcher.h"

typedef struct script_options {
    int64_t busy_after_ms, max_time_ms, max_memory_bytes;
} script_options;

extern const option script_option_table[];
extern const metric script_metrics[];

/* How many scripts and functions were stopped. */
typedef struct script_counters {
    uint64_t killed, over_budget;
} script_counters;

typedef struct script_host {
    const script_options *options;
    dispatcher *dispatcher;
    cluster_clock *clock; /* a running script ticks it and reads `local_ms`; the store's time stays pinned */
    const logger *logger;

    /* Serves the other clients once, without waiting. The engine calls it again and again while a script is over
     * `busy_after_ms`, having set the dispatcher's `is_busy`. Returns false if the node is shutting down. */
    bool (*serve_others)(void *context);
    void *context;

    script_counters *counters; /* the engine sets it */
} script_host;

typedef struct script_engine script_engine;

/* Registers its commands with the dispatcher. */
script_engine *script_engine_create(script_host host);
void script_engine_destroy(script_engine *engine);

struct function_engine *script_engine_functions(script_engine *engine);
