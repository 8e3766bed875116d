/* Makes an RDB file of a store's data as it was at one moment, without a fork, while the data goes on changing.
 *
 * The keys are scanned as the file is read. A key that is about to change before the scan has reached it is taken
 * first, and waits in a queue (item_queue.h). A database that is flushed or replaced is kept until it has been scanned.
 * All of that counts as buffers of the links. Rather than take the node's buffers past the allowance, the export fails,
 * so no change ever waits for it.
 *
 * The exporter is its store's change_guard, so a store has one at a time. It may be opened and read only between
 * commands and groups. */
#pragma once

#include "server/rdb/format.h"
#include "server/store/store.h"

typedef struct exporter exporter;

typedef enum export_state { EXPORT_RUNNING, EXPORT_DONE, EXPORT_OUT_OF_ROOM, EXPORT_DAMAGED } export_state;

typedef struct export_order {
    rdb_target target;
    bool omits_keys; /* the file has only the libraries */
} export_order;

/* The moment is now. */
exporter *export_open(store *store, export_order order);
void export_close(exporter *exporter);

/* Does some tens of microseconds of work, and appends the file's next bytes, which may be none. With EXPORT_DONE they
 * are the last. */
export_state export_read(exporter *exporter, buffer *output);

/* Ends the export if buffers are past the allowance. Call it in each turn in which the file is not read. */
export_state export_check(exporter *exporter);

/* How many keys it has taken so far. */
uint64_t export_key_count(const exporter *exporter);

/* After EXPORT_DAMAGED, a text that names the key; else empty. It lasts until the export is closed. */
const char *export_damage(const exporter *exporter);
