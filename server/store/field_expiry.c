#include "server/store/field_expiry.h"

#include "server/store/types/change_collection.h"

static void count_reclaimed(store *store, int64_t deadline_ms, size_t count) {
    store->counters.expired_fields += count;
    if (deadline_ms != ALREADY_PAST)
        histogram_add(&store->counters.field_lateness_us, (uint64_t)(store->now->us - deadline_ms * 1000), count);
}

/* The deadline is that of the earliest field, so the lateness errs high. */
static void delete_hash(key_ref *ref) {
    count_reclaimed(ref->store, hash_earliest_deadline_ms(ref->entry), collection_count(ref->entry));
    edit_tell_key_removal(ref, REMOVED_BY_EXPIRY);
    edit_record(ref, &(record){RECORD_NOTICE, EVENT_HEXPIRED});
    edit_record(ref, &(record){RECORD_DELETE, EVENT_DEL});
    edit_install(ref, NULL);
}

size_t field_expiry_reclaim_hash(key_ref *ref, size_t limit) {
    int64_t now_ms = ref->store->now->ms;
    if (hash_is_all_dead(ref->entry, now_ms)) {
        delete_hash(ref);
        return 1;
    }
    size_t removed = 0;
    for (member dead; removed < limit && has_dead_field(ref->entry, now_ms); removed++) {
        hash_find_dead(ref->entry, now_ms, &dead);
        count_reclaimed(ref->store, dead.deadline_ms, 1);
        edit_expire_field(ref, &dead, removed ? EVENT_NONE : EVENT_HEXPIRED);
    }
    return removed;
}

void field_expiry_reclaim_named(key_ref *ref, slice name) {
    member field;
    if (!collection_find(ref->entry, name, &field) || !member_is_dead(&field, ref->store->now->ms)) return;
    count_reclaimed(ref->store, field.deadline_ms, 1);
    edit_expire_field(ref, &field, EVENT_HEXPIRED);
}

/* Every hash of the bucket gets its share, so that a large one does not keep the others waiting. Returns how many steps
 * it took. */
static size_t reclaim_bucket(store *store, keyspace *keyspace, size_t bucket, size_t limit, buffer *key) {
    int64_t now_ms = store->now->ms, earliest_ms = NEVER;
    size_t steps = 1;
    for (size_t i = table_bucket_size(&keyspace->table, bucket); i-- > 0;) {
        entry *entry = table_bucket_item(&keyspace->table, bucket, i);
        if (has_dead_field(entry, now_ms)) {
            key->length = 0;
            buffer_append(key, entry_key(entry));
            key_ref due = store_ref_of(store, keyspace, entry);
            due.key = key->length ? buffer_slice(key) : SLICE(""); /* the entry moves as it shrinks */
            steps += field_expiry_reclaim_hash(&due, limit);
            entry = due.entry;
        }
        if (entry) earliest_ms = MIN(earliest_ms, earliest_field_deadline_ms(entry));
    }
    deadlines_tighten(&keyspace->field_deadlines, bucket, earliest_ms);
    return steps;
}

bool field_expiry_reclaim(store *store, keyspace *keyspace, size_t limit) {
    buffer key = {0};
    size_t steps = 0;
    while (steps < limit) {
        size_t bucket = deadlines_find(&keyspace->field_deadlines, keyspace->field_expiry_hand + 1, store->now->ms);
        if (bucket == NO_BUCKET) break;
        keyspace->field_expiry_hand = bucket;
        steps += reclaim_bucket(store, keyspace, bucket, limit, &key);
    }
    buffer_free(&key);
    return steps != 0;
}
