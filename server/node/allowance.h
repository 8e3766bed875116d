/* Divides the memory at hand: it works out a `maxmemory` that is a percentage and `buffer-allowance auto`, and tells
 * the clients and the replication stream how much of the allowance each may take. */
#pragma once

#include "server/clients/clients.h"
#include "server/node/settings.h"

typedef struct allowance {
    settings *settings;
    memory_account *account;
    store *store;
    clients *clients;
    repl_stream *stream;

    size_t tls_limit_bytes;         /* for the daemon, which has the connections */
    size_t earlier_lag_limit_bytes; /* from before the allowance was lowered, while replicas still need it */
} allowance;

/* To be called in each turn. */
void allowance_share(allowance *allowance);

/* To be called when the options or the machine's memory may have changed. */
void allowance_reconsider(allowance *allowance);
