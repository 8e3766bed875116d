#include "server/store/compression/key_walk.h"

/* A power of two, so that an entry of a large table stays in its round when its bucket is split or merged. */
enum { ROUNDS = 16384 };

entry *key_walk_step(key_walk *walk, const store *store, keyspace **holder) {
    if (walk->occupied >= store->occupancy.count) {
        size_t next = walk->round + 1;
        *walk = (key_walk){next, next, .has_ended = !walk->round_has_buckets || next >= ROUNDS};
        return NULL;
    }
    *holder = store_occupied(store, walk->occupied);
    const table *table = &(*holder)->table;
    if (walk->bucket >= table->buckets.count) {
        walk->occupied++;
        walk->bucket = walk->round;
        walk->position = 0;
        return NULL;
    }
    walk->round_has_buckets = true;
    if (!walk->position) table_prefetch_items(table, walk->bucket);
    if (walk->position < table_bucket_size(table, walk->bucket))
        return table_bucket_item(table, walk->bucket, walk->position++);
    walk->bucket += ROUNDS;
    walk->position = 0;
    return NULL;
}
