/* Goes through the entries of all databases, one at a time, while the data goes on changing.
 *
 * It goes in rounds, each of which takes every 16,384th bucket of every table. Buckets follow the keys' hashes, so the
 * entries up to any point are a fair sample of all. It holds no pointers, and may miss an entry that moves meanwhile.
 */
#pragma once

#include "server/store/store.h"

/* Zeroed, it is at the start. */
typedef struct key_walk {
    size_t round, bucket;
    size_t left;  /* of the bucket's entries, or 0 before its first */
    int occupied; /* the index of the database among those that have keys */
    bool round_has_buckets, has_ended;
} key_walk;

/* The next entry, dead or alive, and its database. NULL after a step that met none, which need not be the end. */
entry *key_walk_step(key_walk *walk, const store *store, keyspace **holder);

/* What an entry counts for when work is cut into steps between looks at the clock, and how much a step may take. */
enum { WALK_STEP_BYTES = 8 * KIB, WALK_BYTES_PER_ENTRY = 64 };
