/* The deadline index: for each bucket of a table, a lower bound on the deadlines in it, under a wide tree of minima.
 *
 * It holds no pointers to entries, so entries move freely, and it costs under two bytes a key. Only an earlier deadline
 * has to be entered. Deleting a key or extending its life leaves the bound too low, which costs one needless visit to
 * the bucket, and the visitor then corrects it. The tree has nodes only where there are bounds. */
#pragma once

#include "common/memory.h"

typedef struct deadlines {
    struct bounds_node *root;
    int height;          /* of the root above the leaves */
    int64_t earliest_ms; /* the lowest bound */
    meter *meter;
} deadlines;

#define NO_BUCKET SIZE_MAX

static inline deadlines deadlines_make(meter *meter) { return (deadlines){.earliest_ms = NEVER, .meter = meter}; }

void deadlines_free(deadlines *index);

/* Where a bucket's bound lies. It is NEVER for one that has no deadlines. */
const int64_t *deadlines_locate(const deadlines *index, size_t bucket);

static inline int64_t deadlines_bound(const deadlines *index, size_t bucket) {
    return *deadlines_locate(index, bucket);
}

/* Lowers a bucket's bound to this deadline, unless it is that low already. */
void deadlines_lower(deadlines *index, size_t bucket, int64_t deadline_ms);

/* Sets the bound of a bucket whose entries have all been looked at. It must not be lower than it was. */
void deadlines_tighten(deadlines *index, size_t bucket, int64_t earliest_ms);

/* The first bucket, from `start` on and then around from 0, whose bound is at most `limit_ms`, or NO_BUCKET. */
size_t deadlines_find(const deadlines *index, size_t start, int64_t limit_ms);

/* The first `wanted` such buckets, each at most once. Returns how many there are. */
size_t deadlines_list(const deadlines *index, size_t start, int64_t limit_ms, size_t *buckets, size_t wanted);

/* Defragments the nodes whose range of buckets starts with this one. */
void deadlines_move(deadlines *index, size_t bucket, mover *mover);
