/* The buckets of a hash table that resizes by linear hashing: one bucket at a time, each splitting off an older one.
 * They lie in small segments, so no step allocates or moves much. The owner defines what a bucket holds, and passes
 * its size, a power of two, to every call. */
#pragma once

#include "common/memory.h"

enum { SEGMENT_BYTES = 8 * KIB };

/* Zeroed, it has no buckets. */
typedef struct buckets {
    char **segments;
    size_t count;
    size_t mask; /* the least 2^n - 1 that covers them */
    size_t segment_capacity, first_segment_bytes;
} buckets;

static inline void *buckets_at(const buckets *buckets, size_t index, size_t size) {
    return buckets->segments[index * size / SEGMENT_BYTES] + index * size % SEGMENT_BYTES;
}

static inline size_t buckets_index_of(const buckets *buckets, uint64_t hash) {
    size_t index = hash & buckets->mask;
    return index < buckets->count ? index : index & buckets->mask >> 1;
}

/* The bucket from which the last one was split, and into which it would be merged. */
static inline size_t buckets_parent_of_last(const buckets *buckets) {
    return (buckets->count - 1) & buckets->mask >> 1;
}

/* Adds a zeroed bucket at the end. This and buckets_drop_last may move the other buckets. */
void buckets_add(buckets *buckets, size_t size, meter *meter);

/* At least one bucket must remain. */
void buckets_drop_last(buckets *buckets, size_t size, meter *meter);

void buckets_free(buckets *buckets, size_t size, meter *meter);

/* Defragments the segment that starts with this bucket, if one does. For bucket 0, also the array of segments. */
void buckets_move(buckets *buckets, size_t index, size_t size, mover *mover);

/* A scan starts at cursor 0, visits buckets_index_of(cursor), and moves on until the cursor is 0 again. It meets every
 * item that is present throughout, however the table resizes meanwhile, and an item twice only if the table shrank. */
uint64_t buckets_next_cursor(const buckets *buckets, uint64_t cursor);

/* Whether a scan that has reached this cursor has already visited the bucket of this hash. */
bool cursor_has_passed(uint64_t cursor, uint64_t hash);
