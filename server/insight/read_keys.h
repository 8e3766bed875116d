/* Which of the sampled keys have been read since they were created. An entry has no bit to spare for that.
 *
 * It lists the keys that were read, by their ranks in the sample. When the list is full, it stops watching the highest
 * ranks, so what remains is still an even sample. */
#pragma once

#include "common/containers/buffer.h"

typedef struct read_keys {
    buffer ids;          /* of uint64_t, ascending: a rank, with the database in place of its lowest bits */
    uint64_t rank_limit; /* only the keys below this are watched */
} read_keys;

static inline read_keys read_keys_make(meter *meter) { return (read_keys){{.meter = meter}, UINT64_MAX}; }

/* Forgets all reads, and watches all ranks again. */
void read_keys_clear(read_keys *keys);

/* Stops watching the ranks from this one on. */
void read_keys_narrow(read_keys *keys, uint64_t rank_limit);

/* Returns whether this is the first read of a watched key. */
bool read_keys_add(read_keys *keys, int database, uint64_t rank);
bool read_keys_has(const read_keys *keys, int database, uint64_t rank);
void read_keys_remove(read_keys *keys, int database, uint64_t rank);
void read_keys_remove_database(read_keys *keys, int database);
