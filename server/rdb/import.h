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

typedef enum import_state { IMPORT_RUNNING, IMPORT_DONE, IMPORT_FAILED } import_state;

typedef struct import_progress {
    uint64_t read_bytes, total_bytes;
    uint64_t keys, dead_keys, empty_keys; /* the last two were skipped */
    unsigned feature_level;               /* that the data so far needs: see replication/feature_level.h */
} import_progress;

/* Opens the file, only to read it. If that fails, so does the first step. */
importer *import_open(store *store, const char *path);

/* The same for a file's contents, which it borrows. Tests and the fuzzer use this. */
importer *import_open_bytes(store *store, slice bytes);

void import_close(importer *importer);

/* Does some tens of microseconds of work, or one large string, and commits it. */
import_state import_step(importer *importer);

import_progress import_progress_of(const importer *importer);

/* The names of the first 32 module types whose data was skipped, with spaces between them. It is empty if none was. */
const char *import_skipped_modules(importer *importer);

/* After a failure: one line with the file, the offset, the key if there is one, the cause and what to do. */
const char *import_problem(importer *importer);
