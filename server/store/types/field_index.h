/* The deadlines of a large hash's fields, indexed by bucket as those of keys are, for under a byte a field. Here each
 * bound is exact: it is the earliest deadline in its bucket.
 *
 * HLEN has to leave out the dead fields that are still there, which on a replica that is cut off may be millions. So
 * the index remembers how many deadlines lie at or before the time of the last count, and keeps those in a second tree.
 * The next count then visits only the buckets in which a field has died since. */
#pragma once

#include "server/store/deadlines.h"
#include "server/store/types/large.h"

typedef struct field_index {
    size_t count; /* of the fields that have a deadline */
    int64_t counted_until_ms;
    size_t counted_count;
    deadlines counted, uncounted; /* those up to that time, and those after it */

    int64_t latest_ms; /* an upper bound */
    bool is_latest_exact;
    size_t hand; /* the bucket in which a dead field was last found */
} field_index;

/* After a field in this bucket has changed its deadline. NEVER also stands for a field that is added or removed. It
 * creates the index for the first deadline, and frees it after the last. */
void field_index_replace(large_collection *hash, size_t bucket, int64_t old_ms, int64_t new_ms);

/* These four do nothing to a collection without an index. The first is for a split or a merge. */
void field_index_note_moved(large_collection *hash, size_t from_bucket, size_t to_bucket);
void field_index_free(large_collection *hash);
void field_index_move(large_collection *hash, mover *mover);
void field_index_move_bucket(large_collection *hash, size_t bucket, mover *mover);

static inline int64_t field_index_earliest_ms(const field_index *index) {
    return index ? MIN(index->counted.earliest_ms, index->uncounted.earliest_ms) : NEVER;
}

/* The rest are for a hash that has a dead field. */

size_t field_index_count_dead(large_collection *hash, int64_t now_ms);
bool field_index_are_all_dead(large_collection *hash, int64_t now_ms);

/* The earliest deadline of a live field. */
int64_t field_index_next_ms(large_collection *hash, int64_t now_ms);

/* A bucket that holds a dead field. */
run field_index_due_run(large_collection *hash, int64_t now_ms);
