/* SYNC and REPLCONF, as far as `redis-cli --rdb` uses them: the client gets an export, and is then closed.
 *
 * A Redis replica also sends SYNC, once PSYNC has failed, and would replace its data with the file and then wait for
 * commands. So only a client that has sent `REPLCONF rdb-only 1` is served. One export runs at a time, and other
 * callers are blocked until it is their turn. */
#pragma once

#include "server/clients/clients.h"
#include "server/rdb/export/exporter.h"

typedef struct exports {
    clients *clients;
    const rdb_target *target;
    const int64_t *timeout_seconds; /* for a caller that reads nothing */
    list_node callers;              /* the first is served */

    /* While an export runs. */
    exporter *exporter;
    char end_mark[40];
    uint64_t output_end; /* where the file has got to in the caller's output */
    int64_t started_ms;

    uint64_t done_count, failed_count;
} exports;

/* The context of the commands, and the `module` of the metrics, is the exports. */
extern const command_family sync_commands;
extern const metric export_metrics[];

/* There is nothing to free: destroying a caller ends its export. */
void exports_init(exports *exports, clients *clients, const rdb_target *target, const int64_t *timeout_seconds);

/* Does a slice of work, in a turn that has taken `turn_us` so far. Returns when it next has work, on the local clock.
 */
int64_t exports_run(exports *exports, int64_t turn_us);
