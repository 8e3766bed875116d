#include "server/store/apply.h"
#include "server/store/store_dataset.h"
#include "tests/unit/server/store/fixture.h"

static char letters[3 * LARGE_VALUE];

static int random_database(generator *random) { return (int)random_below(random, FIXTURE_DATABASES); }

static key_ref random_place(store *store, generator *random) {
    int database = random_database(random);
    return store_find(store, database, numbered_key(random_below(random, 30)), FIND_TO_WRITE | FIND_USED);
}

/* Lengths gather where a value leaves its entry. */
static size_t random_length(generator *random) {
    return one_in(random, 8) ? LARGE_VALUE - 20 + random_below(random, 40) : random_below(random, 40);
}

/* Enough changes in a row to take a collection past the size at which it leaves its entry. */
static void change_collection(key_ref *ref, generator *random) {
    value_type type = ref->entry ? ref->entry->type : (value_type)(1 + random_below(random, TYPE_COUNT - 1));
    for (uint64_t left = random_below(random, one_in(random, 8) ? 300 : 5); left; left--) {
        if (type == TYPE_STREAM) {
            change_stream_at_random(ref, random);
            continue;
        }
        member some = {{letters + random_below(random, 300), one_in(random, 200) ? 600 : 3},
                       {letters, random_below(random, 200)},
                       (double)random_below(random, 9),
                       one_in(random, 4) ? ref->store->now->ms + 1 + (int64_t)random_below(random, 20) : NEVER};
        member old;
        size_t count = collection_count(ref->entry), position = random_below(random, count + 1);
        size_t most = one_in(random, 10) ? 100 : 3;
        if (type == TYPE_LIST && one_in(random, 8))
            store_remove_elements(ref, position, MIN(count - position, most));
        else if (type == TYPE_LIST)
            store_insert_element(ref, position, some.name);
        else if (one_in(random, 4))
            store_remove_member(ref, some.name);
        else if (type == TYPE_HASH && one_in(random, 3) && collection_find(ref->entry, some.name, &old))
            store_set_field_deadline(ref, some.name, old.deadline_ms, some.deadline_ms);
        else
            store_put_member(ref, type, &some);
    }
}

static void make_random_change(store *store, generator *random) {
    key_ref first = random_place(store, random), second = random_place(store, random);
    bool can_move = first.entry && first.entry != second.entry;
    slice value = {letters + random_below(random, LARGE_VALUE), 0};
    value.length = random_length(random);
    int64_t deadline_ms = one_in(random, 2) ? NEVER : store->now->ms + 1 + (int64_t)random_below(random, 20);

    uint64_t choice = random_below(random, 130);
    bool is_string = first.entry && first.entry->type == TYPE_STRING;
    if (choice < 1)
        store_flush(store, first.keyspace->database);
    else if (choice < 4)
        store_swap(store, first.keyspace->database, second.keyspace->database);
    else if (choice >= 100 && !is_string)
        change_collection(&first, random);
    else if (choice < 30 && (is_string || !first.entry))
        store_splice_string(&first, random_length(random), value);
    else if (choice < 40 && can_move)
        store_rename(&first, &second);
    else if (choice < 50 && can_move)
        store_copy(&first, &second);
    else if (choice < 60 && first.entry)
        store_delete(&first, DELETED_BY_COMMAND);
    else if (choice < 80 && first.entry)
        store_set_deadline(&first, deadline_ms);
    else
        store_put_string(&first, value, deadline_ms);
}

static void begin_changes(store *store, generator *random) {
    store_begin_undo(store);
    for (uint64_t i = random_below(random, 20); i > 0; i--) make_random_change(store, random);
}

static void end_changes(store *store, generator *random, uint64_t digest_before) {
    for (uint64_t i = random_below(random, 5); i > 0; i--) make_random_change(store, random);
    if (one_in(random, 2)) {
        store_keep_changes(store);
    } else {
        store_roll_back(store);
        EXPECT(store_digest(store) == digest_before);
    }
}

static void run_group(store *store, generator *random) {
    uint64_t outer_digest = store_digest(store);
    store_begin_group(store);
    begin_changes(store, random);
    while (one_in(random, 3)) {
        uint64_t inner_digest = store_digest(store);
        begin_changes(store, random);
        end_changes(store, random, inner_digest);
    }
    end_changes(store, random, outer_digest);
    store_end_group(store);
}

/* Either form of a change may be used at any time. */
static bool allow_at_random(void *context, unsigned level) {
    (void)level;
    return !one_in(&((fixture *)context)->store->generator, 4);
}

START_TEST(a_rollback_leaves_no_trace_and_records_rebuild_the_rest) {
    generator random = SEEDED_GENERATOR;
    for (size_t i = 0; i < sizeof letters; i++) letters[i] = (char)random_next(&random);
    fixture *primary = fixture_create(&random, (store_options){.exact_lru = _i % 2, .stream_node_entries = 5});
    fixture *replica = fixture_create(&random, (store_options){0});
    batch records;
    batch_init(&records, NULL);
    primary->store->journal.records = &records;
    primary->store->host.context = primary;
    primary->store->host.try_feature_level = allow_at_random;

    for (int round = 0; round < 500; round++, primary->now.ms++) {
        make_random_change(primary->store, &random);
        run_group(primary->store, &random);
        if (one_in(&random, 4)) expiry_reclaim(primary->store, 2);
        store_shrink_tables(primary->store);
        store_commit(primary->store);

        EXPECT(store_apply(replica->store, batch_read(&records), NULL));
        EXPECT(store_digest(replica->store) == store_digest(primary->store));
        batch_clear(&records);
    }

    /* The deadline index has lost no key on the way. */
    primary->now.ms += 100;
    while (expiry_reclaim(primary->store, 1)) continue;
    for (int i = 0; i < FIXTURE_DATABASES; i++) ck_assert_uint_eq(primary->store->keyspaces[i]->expiring.bytes, 0);
    fixture_destroy(primary);
    fixture_destroy(replica);
    batch_free(&records);
}
END_TEST

/* The copy is gone again by the end of the batch. */
START_TEST(a_loading_replica_drops_its_old_data_before_a_copy_that_would_not_fit) {
    generator random = SEEDED_GENERATOR;
    fixture *replica = fixture_create(&random, (store_options){.maxmemory_bytes = MIB});
    store_dataset data = store_dataset_make(replica->store);
    const dataset_operations *operations = data.dataset.operations;
    operations->begin_load(&data.dataset, 0);
    bool fits = _i % 2;
    batch records;
    batch_init(&records, NULL);
    batch_append(&records, &(record){RECORD_COPY, .key = SLICE("a"), .value = SLICE("b"), .count = fits ? KIB : GIB});
    batch_append(&records, &(record){RECORD_DELETE, EVENT_DEL, .key = SLICE("b")});
    batch_reader reader = batch_read(&records);
    reader.columns.data_level = 3;
    ck_assert(operations->apply(&data.dataset, reader));
    ck_assert(data.dataset.is_whole == fits);
    operations->end_load(&data.dataset, false);
    batch_free(&records);
    fixture_destroy(replica);
}
END_TEST

SEEDED_SUITE("store/change", 6, a_rollback_leaves_no_trace_and_records_rebuild_the_rest,
             a_loading_replica_drops_its_old_data_before_a_copy_that_would_not_fit)
