#include "server/store/expiry.h"

#include "server/store/change.h"
#include "server/store/field_expiry.h"

enum {
    SAMPLED_KEYS = 20,
    SAMPLED_BUCKETS = 400,
    LISTED_BUCKETS = 32,
    BUCKETS_AHEAD = 2,
    /* How many dead fields take about as long as a bucket of dead keys, and how many a lookup or a report removes. */
    FIELDS_PER_BUCKET = 4,
    FIELDS_PER_LOOKUP = 32,
    /* A scan over more dead keys than this leaves the rest for another time. */
    HIDDEN_LIMIT_BYTES = 64 * KIB,
};

typedef struct tally {
    size_t tested, reclaimed;
} tally;

int64_t expiry_next_ms(const store *store) { return store->occupancy.deadlines.earliest_ms; }

static void reclaim(key_ref *dead) {
    store *store = dead->store;
    int64_t deadline_ms = entry_deadline_ms(dead->entry);
    if (deadline_ms != ALREADY_PAST)
        histogram_add(&store->counters.lateness_us, (uint64_t)(store->now->us - deadline_ms * 1000), 1);
    store_delete(dead, DELETED_BY_EXPIRY);
}

typedef struct bucket_visit {
    store *store;
    keyspace *keyspace;
    tally *totals;
    int64_t earliest_ms; /* of the keys that stay */
} bucket_visit;

/* A storm runs this for millions of keys, so all of the deletion is inlined, and loses the cases that cannot occur. */
static __attribute__((flatten)) void reclaim_if_dead(void *context, void *item) {
    bucket_visit *visit = context;
    int64_t deadline_ms = entry_deadline_ms(item);
    visit->totals->tested++;
    if (deadline_ms > visit->store->now->ms) {
        visit->earliest_ms = MIN(visit->earliest_ms, deadline_ms);
        return;
    }
    key_ref dead = store_ref_of(visit->store, visit->keyspace, item);
    reclaim(&dead);
    visit->store->counters.expired_active++;
    visit->totals->reclaimed++;
}

/* Deletes the bucket's dead keys, and raises its bound to the earliest deadline that is left. */
static void reclaim_bucket(store *store, keyspace *keyspace, size_t bucket, tally *totals) {
    bucket_visit visit = {store, keyspace, totals, NEVER};
    table_visit_marked(&keyspace->table, bucket, reclaim_if_dead, &visit);
    deadlines_tighten(&keyspace->deadlines, bucket, visit.earliest_ms);
}

/* Finds the due buckets first, so that each one's entries load while those before it are reclaimed. */
static size_t reclaim_in(store *store, keyspace *keyspace, size_t bucket_count) {
    const table *table = &keyspace->table;
    size_t swept = 0;
    while (swept < bucket_count) {
        size_t due[LISTED_BUCKETS];
        size_t count = deadlines_list(&keyspace->deadlines, keyspace->expiry_hand, store->now->ms, due,
                                      MIN(bucket_count - swept, LISTED_BUCKETS));
        if (!count) break;
        for (size_t i = 0; i < count; i++) table_prefetch_bucket(table, due[i]);
        for (size_t i = 0; i < count; i++) table_prefetch_overflow(table, due[i]);
        for (size_t i = 0, fetched = 0; i < count; i++) {
            while (fetched < MIN(count, i + 1 + BUCKETS_AHEAD)) table_prefetch_marked(table, due[fetched++]);
            reclaim_bucket(store, keyspace, due[i], &(tally){0});
        }
        keyspace->expiry_hand = due[count - 1];
        swept += count;
    }
    return swept;
}

/* The databases take turns, so that mass expiry in one does not delay the others. */
bool expiry_reclaim(store *store, size_t bucket_count) {
    deadlines *bounds = &store->occupancy.deadlines;
    for (size_t due; (due = deadlines_find(bounds, store->expiry.next_database, store->now->ms)) != NO_BUCKET;) {
        store->expiry.next_database = due + 1;
        keyspace *keyspace = store->keyspaces[due];
        size_t swept = reclaim_in(store, keyspace, bucket_count);
        bool had_fields = field_expiry_reclaim(store, keyspace, bucket_count * FIELDS_PER_BUCKET);
        deadlines_tighten(bounds, due, keyspace_earliest_ms(keyspace));
        if (swept || had_fields) return true;
    }
    return false;
}

bool expiry_sample(store *store) {
    int *index = &store->expiry.sampled_index;
    if (!store->occupancy.count) return false;
    *index %= store->occupancy.count;
    keyspace *keyspace = store_occupied(store, *index);
    size_t wanted = MIN(SAMPLED_KEYS, keyspace->expiring_count);
    size_t bucket = random_below(&store->generator, keyspace->table.buckets.count);
    tally totals = {0};
    for (int i = 0; i < SAMPLED_BUCKETS && totals.tested < wanted; i++, bucket++) {
        bucket = deadlines_find(&keyspace->deadlines, bucket, NEVER);
        if (bucket == NO_BUCKET) break;
        reclaim_bucket(store, keyspace, bucket, &totals);
    }
    bool had_fields = field_expiry_reclaim(store, keyspace, SAMPLED_KEYS);
    if (4 * totals.reclaimed > totals.tested || had_fields) return true;
    *index = (*index + 1) % store->occupancy.count;
    return *index != 0;
}

/* Returns false if neither the key nor a field of it is dead. `expired_keys` counts the key, if it is. */
static bool reclaim_if_due(key_ref *ref, uint64_t *expired_keys) {
    int64_t now_ms = ref->store->now->ms;
    if (!ref->entry || entry_earliest_ms(ref->entry) > now_ms) return false;
    if (entry_deadline_ms(ref->entry) <= now_ms) {
        reclaim(ref);
        ++*expired_keys;
    } else {
        field_expiry_reclaim_hash(ref, FIELDS_PER_LOOKUP);
    }
    return true;
}

/* A report of a key that has been deleted meanwhile counts as neither accepted nor rejected. Nor does one of a hash
 * without a deadline of its own, which was about fields. */
void expiry_check_report(store *store, int database, slice key) {
    if (store->is_paused) return;
    key_ref found = store_locate(store, database, key);
    if (!reclaim_if_due(&found, &store->counters.expired_reported) && found.entry)
        store->counters.reports_rejected += found.entry->type != TYPE_HASH || found.entry->has_deadline;
}

__attribute__((noinline)) void expiry_meet_dead(key_ref *ref, bool can_delete) {
    store *store = ref->store;
    int database = ref->keyspace->database;
    bool is_dead = entry_is_dead(ref->entry, store->now->ms);
    if (store_is_replica(store)) {
        store->counters.hidden_reads++;
        store->host.report_dead(store->host.context, database, ref->key, entry_earliest_ms(ref->entry));
    } else if (can_delete && is_dead) {
        reclaim_if_due(ref, &store->counters.expired_lazy);
    } else if (batch_bytes(&store->journal.hidden) < HIDDEN_LIMIT_BYTES) {
        batch_append(&store->journal.hidden, &(record){RECORD_NOTICE, .database = database, .key = ref->key});
    }
    if (is_dead) ref->entry = NULL;
}

void expiry_reclaim_hidden(store *store) {
    batch_reader reader = batch_read(&store->journal.hidden);
    for (record hidden; !store_is_replica(store) && !store->is_paused && batch_next(&reader, &hidden);) {
        key_ref found = store_locate(store, hidden.database, hidden.key);
        reclaim_if_due(&found, &store->counters.expired_lazy);
    }
    batch_clear(&store->journal.hidden);
}
