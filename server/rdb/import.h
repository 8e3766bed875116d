/* Puts the keys and libraries of an RDB file, as Redis 6 to 8 and Valkey 7 to 9 write it, into an empty store, a step
 * at a time.
 *
 * Keys go through the change layer, with deadlines by the store's clock. Those that are dead already are skipped, and
 * so is what a module has saved apart from keys. Anything else that cannot be imported stops the import, as does
 * passing `maxmemory`: nothing is evicted for it.
 *
 * The checksum comes last. So until the import is done nobody may see the store, or change it but by expiry, and after
 * a failure its contents are to be thrown away. */
#pragma once

#include "server/store/store.h"

typedef struct importer importer;

typedef enum import_state { IMPORT_RUNNING, IMPORT_NEEDS_BYTES, IMPORT_DONE, IMPORT_FAILED } import_state;

typedef struct import_progress {
    uint64_t read_bytes, total_bytes;
    uint64_t keys, dead_keys, empty_keys; /* the last two were skipped */
    unsigned feature_level;               /* that the data so far needs: see replication/feature_level.h */
    int64_t selected_database;            /* in a full sync: the one that the commands behind the data start in */
    bool is_of_redis_6;                   /* or older */
} import_progress;

/* Opens the file, only to read it. If that fails, so does the first step. */
importer *import_open(store *store, const char *path);

/* The same for a file's contents, which it borrows. Tests and the fuzzer use this. */
importer *import_open_bytes(store *store, slice bytes);

/* The same for the data of a full sync, as it arrives. It keeps dead keys, and the scripts that Redis 6 sends along.
 * Each time that a step needs bytes, give it some; `is_last` says that they end the data. It holds all bytes of the key
 * that it is reading. The libraries are only gathered, since a store that is loading cannot run Lua. */
importer *import_open_sync(store *store);
void import_add_bytes(importer *importer, slice bytes, bool is_last);

/* Once that import is done: loads its libraries into the store that has taken over its keys. It may fail. */
import_state import_finish_sync(importer *importer, store *store);

/* Keeps the keys that are dead already, for data that Redis's commands will be applied to. */
void import_keep_dead_keys(importer *importer);

/* Lets more follow the data, as commands do in an append-only log. They start at the `read_bytes` of the end. */
void import_allow_more(importer *importer);

void import_close(importer *importer);

/* Does some tens of microseconds of work, or one large string, and commits it. */
import_state import_step(importer *importer);

import_progress import_progress_of(const importer *importer);

/* The names of the first 32 module types whose data was skipped, with spaces between them. It is empty if none was. */
const char *import_skipped_modules(importer *importer);
#define SKIPPED_MODULES_WARNING                                                                                        \
    "Lapse has no modules, so the import skipped the settings, indexes and other data of: %s"

/* After a failure: one line with the file, the offset, the key if there is one, the cause and what to do. */
const char *import_problem(importer *importer);
