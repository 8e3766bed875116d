/* Stopping a node. It runs no more commands, and goes on with turns until its files are written and its replicas have
 * the last writes. If a file cannot be written it takes up its work again, rather than lose the data. */
#pragma once

#include "server/persist/persist.h"

typedef struct shutdown_state {
    repl_stream *stream;
    persist *persist;
    const clients *clients;

    bool is_stopping;
    int64_t by_ms;     /* until then, it waits for replicas that are behind */
    bool is_forced;    /* it stops even if a file cannot be written */
    list_node waiting; /* the clients that have asked */
} shutdown_state;

/* Their context is the shutdown_state. */
extern const command_family shutdown_commands;

void shutdown_begin(shutdown_state *shutdown, stop_mode mode);

/* In each turn: calls the stop off if a file could not be written. */
void shutdown_watch(shutdown_state *shutdown);

bool shutdown_is_complete(const shutdown_state *shutdown);
