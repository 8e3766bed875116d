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
        walk->left = 0;
        return NULL;
    }
    walk->round_has_buckets = true;

    /* From the last entry to the first, since removals and splits move entries only towards the first. */
    size_t bucket = walk->bucket, size = table_bucket_size(table, bucket);
    if (!walk->left) table_prefetch_items(table, bucket);
    size_t left = walk->left ? MIN(walk->left, size) : size;
    walk->left = left ? left - 1 : 0;
    if (!walk->left) walk->bucket += ROUNDS;
    return left ? table_bucket_item(table, bucket, left - 1) : NULL;
}
