#include "server/store/types/field_index.h"

static deadlines *tree_for(field_index *index, int64_t deadline_ms) {
    return deadline_ms <= index->counted_until_ms ? &index->counted : &index->uncounted;
}

static void set_bound(deadlines *tree, size_t bucket, int64_t bound_ms) {
    int64_t old_ms = deadlines_bound(tree, bucket);
    if (bound_ms < old_ms) deadlines_lower(tree, bucket, bound_ms);
    if (bound_ms > old_ms) deadlines_tighten(tree, bucket, bound_ms);
}

/* Sets the bucket's bounds from its fields, and returns how many of those belong to the count. */
static size_t index_bucket(large_collection *hash, size_t bucket) {
    field_index *index = hash->by_deadline;
    deadline_tally tally = run_tally_deadlines(large_bucket_run(hash, bucket), index->counted_until_ms);
    set_bound(&index->counted, bucket, tally.count_until ? tally.earliest_ms : NEVER);
    set_bound(&index->uncounted, bucket, tally.earliest_after_ms);
    return tally.count_until;
}

void field_index_replace(large_collection *hash, size_t bucket, int64_t old_ms, int64_t new_ms) {
    meter *meter = &hash->base.meter;
    if (!hash->by_deadline) {
        hash->by_deadline = memory_allocate(meter, sizeof(field_index));
        *hash->by_deadline = (field_index){.counted = deadlines_make(meter), .uncounted = deadlines_make(meter)};
    }
    field_index *index = hash->by_deadline;
    if (new_ms != NEVER) {
        index->count++;
        index->counted_count += new_ms <= index->counted_until_ms;
        index->is_latest_exact |= new_ms >= index->latest_ms;
        index->latest_ms = MAX(index->latest_ms, new_ms);
        deadlines_lower(tree_for(index, new_ms), bucket, new_ms);
    }
    if (old_ms == NEVER) return;
    index->counted_count -= old_ms <= index->counted_until_ms;
    index->is_latest_exact &= old_ms != index->latest_ms;
    if (--index->count == 0)
        field_index_free(hash);
    else if (old_ms == deadlines_bound(tree_for(index, old_ms), bucket))
        index_bucket(hash, bucket);
}

void field_index_note_moved(large_collection *hash, size_t from_bucket, size_t to_bucket) {
    if (!hash->by_deadline) return;
    index_bucket(hash, to_bucket);
    index_bucket(hash, from_bucket);
}

void field_index_free(large_collection *hash) {
    if (!hash->by_deadline) return;
    deadlines_free(&hash->by_deadline->counted);
    deadlines_free(&hash->by_deadline->uncounted);
    memory_free(&hash->base.meter, hash->by_deadline, sizeof(field_index));
    hash->by_deadline = NULL;
}

void field_index_move(large_collection *hash, mover *mover) {
    if (!hash->by_deadline) return;
    hash->by_deadline = memory_move(mover, hash->by_deadline, sizeof(field_index));
    hash->by_deadline->counted.meter = hash->by_deadline->uncounted.meter = &hash->base.meter;
}

void field_index_move_bucket(large_collection *hash, size_t bucket, mover *mover) {
    if (!hash->by_deadline) return;
    deadlines_move(&hash->by_deadline->counted, bucket, mover);
    deadlines_move(&hash->by_deadline->uncounted, bucket, mover);
}

/* A replica's clock can go back when it begins to sync from another primary. */
static void forget_count(large_collection *hash) {
    field_index *index = hash->by_deadline;
    index->counted_until_ms = 0;
    index->counted_count = 0;
    for (size_t bucket = 0; (bucket = deadlines_find(&index->counted, bucket, NEVER)) != NO_BUCKET;)
        index_bucket(hash, bucket);
}

size_t field_index_count_dead(large_collection *hash, int64_t now_ms) {
    field_index *index = hash->by_deadline;
    if (index->latest_ms <= now_ms) return index->count;
    if (now_ms < index->counted_until_ms) forget_count(hash);
    int64_t before_ms = index->counted_until_ms;
    index->counted_until_ms = now_ms;
    for (size_t bucket = 0; (bucket = deadlines_find(&index->uncounted, bucket, now_ms)) != NO_BUCKET;) {
        if (deadlines_bound(&index->counted, bucket) != NEVER)
            index->counted_count -= run_tally_deadlines(large_bucket_run(hash, bucket), before_ms).count_until;
        index->counted_count += index_bucket(hash, bucket);
    }
    return index->counted_count;
}

bool field_index_are_all_dead(large_collection *hash, int64_t now_ms) {
    const field_index *index = hash->by_deadline;
    if (index->count < hash->count || (index->is_latest_exact && index->latest_ms > now_ms)) return false;
    return field_index_count_dead(hash, now_ms) == hash->count;
}

int64_t field_index_next_ms(large_collection *hash, int64_t now_ms) {
    const field_index *index = hash->by_deadline;
    return field_index_count_dead(hash, now_ms) == index->count ? NEVER : index->uncounted.earliest_ms;
}

run field_index_due_run(large_collection *hash, int64_t now_ms) {
    field_index *index = hash->by_deadline;
    index->hand = deadlines_find(tree_for(index, field_index_earliest_ms(index)), index->hand, now_ms);
    return large_bucket_run(hash, index->hand);
}
