/* An export is imported again and compared with the data of its moment, whatever has changed while it was read. */
#include "server/rdb/export/exporter.h"
#include "server/rdb/import.h"
#include "server/store/store_dataset.h"
#include "server/store/streams/change_stream.h"
#include "tests/unit/server/store/fixture.h"

enum { SMALL_KEYS = 3000, LARGE_KEYS = 10, FAR_OFF_MS = 1000000 };

static const char filler[200 * KIB] = "some bytes";

static int random_database(generator *random) { return (int)random_below(random, FIXTURE_DATABASES); }

static int64_t random_deadline(generator *random) {
    return one_in(random, 2) ? NEVER : FAR_OFF_MS + (int64_t)random_below(random, 1000);
}

static slice random_bytes(generator *random) { return numbered_key(random_below(random, NUMBERED_KEYS)); }

static void change_list(key_ref *ref, generator *random, bool only_adds) {
    size_t count = collection_count(ref->entry);
    size_t position = one_in(random, 2) ? random_below(random, count + 1) : one_in(random, 2) ? 0 : count;
    size_t most = one_in(random, 100) ? 1500 : 2;
    if (only_adds || one_in(random, 2)) {
        store_insert_element(ref, position, random_bytes(random));
        return;
    }
    if (position == count) position -= MIN(count, most);
    if (count) store_remove_elements(ref, position, MIN(count - position, most));
}

/* Fields die while the export runs, but never before its moment. */
static void change_members(key_ref *ref, value_type type, generator *random, bool only_adds) {
    member some = {random_bytes(random), random_bytes(random), (double)random_below(random, 99), NEVER}, old;
    if (type == TYPE_HASH && one_in(random, 4))
        some.deadline_ms = ref->store->now->ms + 1 + (int64_t)random_below(random, 50);
    if (!only_adds && one_in(random, 2))
        store_remove_member(ref, some.name);
    else if (type == TYPE_HASH && one_in(random, 3) && collection_find(ref->entry, some.name, &old))
        store_set_field_deadline(ref, some.name, old.deadline_ms, some.deadline_ms);
    else
        store_put_member(ref, type, &some);
}

/* In a group that outlasts the fixture's own, so that it has many pending entries. */
static void change_pending(key_ref *ref, generator *random, bool only_adds) {
    consumer_group *group = stream_find_group(stream_of(ref->entry), SLICE("lasting"));
    stream_id id = random_below(random, 2000);
    if (!group) {
        store_create_group(ref, SLICE("lasting"), (group_position){0, UNKNOWN_COUNT});
    } else if (!only_adds && one_in(random, 300)) {
        store_remove_group(ref, group);
    } else if (!only_adds && one_in(random, 2)) {
        store_remove_pending(ref, group, id);
    } else {
        consumer *owner = store_put_consumer(ref, group, numbered_key(random_below(random, 9)), (consumer_times){1, 2});
        store_put_pending(ref, group, (pending_entry){id, owner, (int64_t)random_below(random, 1000), 1});
        if (!only_adds && one_in(random, 100)) store_remove_consumer(ref, group, owner);
    }
}

static void change_value(key_ref *ref, value_type type, generator *random, bool only_adds) {
    if (type == TYPE_STRING)
        store_splice_string(ref, random_below(random, ref->entry ? entry_string(ref->entry).length + 99 : 1),
                            random_bytes(random));
    else if (type == TYPE_STREAM && ref->entry && one_in(random, 3))
        change_pending(ref, random, only_adds);
    else if (type == TYPE_STREAM)
        change_stream_at_random(ref, random);
    else if (type == TYPE_LIST)
        change_list(ref, random, only_adds);
    else
        change_members(ref, type, random, only_adds);
}

/* The first keys have the large values. */
static key_ref random_key(store *store, generator *random) {
    size_t number = random_below(random, one_in(random, 2) ? LARGE_KEYS : SMALL_KEYS);
    return store_find(store, number < LARGE_KEYS ? (int)number % FIXTURE_DATABASES : random_database(random),
                      numbered_key(number), FIND_TO_WRITE);
}

static void fill(store *store, generator *random) {
    for (size_t number = 0; number < SMALL_KEYS; number++) {
        key_ref ref = store_locate(store, (int)number % FIXTURE_DATABASES, numbered_key(number));
        value_type type = (value_type)(number < LARGE_KEYS ? number % TYPE_COUNT : random_below(random, TYPE_COUNT));
        if (number < LARGE_KEYS && type == TYPE_STRING) store_put_string(&ref, (slice){filler, sizeof filler}, NEVER);
        for (int left = number < LARGE_KEYS ? 5000 : 2; left; left--) change_value(&ref, type, random, true);
        store_set_deadline(&ref, random_deadline(random));
    }
}

static void change_key(store *store, generator *random) {
    key_ref first = random_key(store, random), second = random_key(store, random);
    bool can_move = first.entry && first.entry != second.entry;
    bool is_large = (first.entry && entry_large(first.entry)) || (second.entry && entry_large(second.entry));
    uint64_t choice = random_below(random, is_large ? 1000 : 10);
    if (choice == 0 && can_move)
        store_rename(&first, &second);
    else if (choice == 1 && can_move)
        store_copy(&first, &second);
    else if (choice == 2 && first.entry)
        store_delete(&first, DELETED_BY_EVICTION);
    else if (choice == 3)
        store_put_string(&first, random_bytes(random), random_deadline(random));
    else if (choice % 10 == 4 && first.entry)
        store_set_deadline(&first, random_deadline(random));
    else
        change_value(&first, first.entry ? first.entry->type : random_below(random, TYPE_COUNT), random, false);
}

static void change_data(store *store, generator *random) {
    if (one_in(random, 150)) store_flush(store, random_database(random));
    if (one_in(random, 60)) store_swap(store, random_database(random), random_database(random));
    for (uint64_t left = random_below(random, 40); left; left--) change_key(store, random);
}

static void shrink_database(store *store, int database) {
    for (size_t number = LARGE_KEYS; number < SMALL_KEYS - 100; number++) {
        key_ref ref = store_locate(store, database, numbered_key(number));
        if (ref.entry) store_delete(&ref, DELETED_BY_COMMAND);
    }
}

static void resync(store *store) {
    store_dataset data = store_dataset_make(store);
    for (size_t i = 0; i < sizeof data.dataset.secret; i++) data.dataset.secret[i] ^= (char)i;
    data.dataset.operations->begin_load(&data.dataset, 0);
    data.dataset.operations->end_load(&data.dataset, true);
}

static void disturb(fixture *fixture, generator *random) {
    store *store = fixture->store;
    change_data(store, random);
    store_begin_group(store);
    store_begin_undo(store);
    change_data(store, random);
    (one_in(random, 2) ? store_roll_back : store_keep_changes)(store);
    store_end_group(store);
    store_commit(store);

    fixture->now.ms += one_in(random, 4);
    expiry_reclaim(store, 8);
    if (one_in(random, 40)) shrink_database(store, random_database(random));
    while (store_shrink_tables(store)) continue;
    if (one_in(random, 400)) resync(store);
}

static uint64_t digest_of_file(slice file, moment at) {
    fixture *loaded = fixture_create(&(generator){1}, (store_options){0});
    loaded->now = at;
    importer *importer = import_open_bytes(loaded->store, file);
    import_state state;
    while ((state = import_step(importer)) == IMPORT_RUNNING) continue;
    ck_assert_msg(state == IMPORT_DONE, "%s", import_problem(importer));
    import_close(importer);
    uint64_t digest = store_digest(loaded->store);
    fixture_destroy(loaded);
    return digest;
}

static fixture *filled_fixture(generator *random) {
    fixture *created =
        fixture_create(random, (store_options){.stream_node_entries = 10, .exact_lru = one_in(random, 4)});
    created->role = ROLE_LEADER;
    created->now.unix_offset_ms = (int64_t)random_below(random, 100000);
    fill(created->store, random);
    return created;
}

START_TEST(the_file_is_the_data_of_one_moment) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = filled_fixture(&random);
    moment at = fixture->now;
    uint64_t expected = store_digest(fixture->store);

    buffer file = {0};
    exporter *exporter = export_open(fixture->store, (export_order){one_in(&random, 2) ? FOR_REDIS : FOR_VALKEY});
    export_state state;
    do
        for (uint64_t left = random_below(&random, 4); left; left--) disturb(fixture, &random);
    while ((state = export_read(exporter, &file)) == EXPORT_RUNNING);
    export_close(exporter);

    ck_assert_int_eq(state, EXPORT_DONE);
    ck_assert_uint_ne(store_digest(fixture->store), expected);
    ck_assert_uint_eq(digest_of_file(buffer_slice(&file), at), expected);
    buffer_free(&file);
    fixture_destroy(fixture);
}
END_TEST

START_TEST(an_export_that_is_not_read_ends_within_the_allowance_and_frees_all) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = filled_fixture(&random);
    fixture->account.allowance_bytes = 300 * (size_t)KIB;
    exporter *exporter = export_open(fixture->store, (export_order){0});
    while (export_check(exporter) == EXPORT_RUNNING) {
        ck_assert_uint_le(fixture->account.links.bytes, fixture->account.allowance_bytes);
        disturb(fixture, &random);
    }
    ck_assert_int_eq(export_check(exporter), EXPORT_OUT_OF_ROOM);
    ck_assert_uint_eq(fixture->account.links.bytes, 0);
    export_close(exporter);
    fixture_destroy(fixture);
}
END_TEST

SEEDED_SUITE("rdb/export", 12, the_file_is_the_data_of_one_moment,
             an_export_that_is_not_read_ends_within_the_allowance_and_frees_all)
