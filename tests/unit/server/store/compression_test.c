/* Compressed strings mean what plain ones would: on the primary, on a replica, in a snapshot and in an export. */
#include <zstd.h>

#include "server/rdb/export/exporter.h"
#include "server/rdb/import.h"
#include "server/store/apply.h"
#include "server/store/snapshot.h"
#include "tests/unit/server/store/fixture.h"

enum { KEYS = 1500, USED_IDS = 4 };

/* A primary whose encoder takes any of its dictionaries, and a twin that gets the same changes and has no encoder. */
typedef struct rig {
    generator random;
    fixture *primary, *twin;
    batch records;
    buffer text, output;
    ZSTD_CCtx *context;
    ZSTD_CDict *prepared[DICTIONARY_LIMIT];
    int retiring; /* the id that the encoder avoids, or -1 */
} rig;

static slice encode(void *context, slice key, slice plain) {
    (void)key;
    rig *rig = context;
    int id = (int)random_below(&rig->random, USED_IDS);
    if (id == rig->retiring || !rig->primary->store->compression.dictionaries.by_id[id]) return SLICE("");
    return compress_value(rig->context, rig->prepared[id], id, plain, &rig->output);
}

static slice text_of_length(rig *rig, size_t length) {
    rig->text.length = 0;
    while (rig->text.length < length)
        buffer_print(&rig->text, "{\"customer\":%d,\"status\":\"shipped\"},", (int)random_below(&rig->random, 1000));
    return slice_first(buffer_slice(&rig->text), length);
}

static void add_dictionary(rig *rig) {
    slice bytes = text_of_length(rig, 2000);
    int id = store_add_dictionary(rig->primary->store, bytes);
    ZSTD_freeCDict(rig->prepared[id]);
    rig->prepared[id] = ZSTD_createCDict(bytes.data, bytes.length, 1);
}

static void rig_start(rig *rig, int seed) {
    *rig = (struct rig){{(uint64_t)seed}, .context = ZSTD_createCCtx(), .retiring = -1};
    rig->primary = fixture_create(&rig->random, (store_options){.exact_lru = seed % 2});
    rig->twin = fixture_create(&rig->random, (store_options){0});
    rig->primary->role = rig->twin->role = ROLE_LEADER;
    batch_init(&rig->records, NULL);
    rig->primary->store->journal.records = &rig->records;
    rig->primary->store->compression.encoder = (value_encoder){encode, .context = rig};
    for (int i = 0; i < USED_IDS; i++) add_dictionary(rig);
}

static void rig_end(rig *rig) {
    fixture_destroy(rig->primary);
    fixture_destroy(rig->twin);
    batch_free(&rig->records);
    buffer_free(&rig->text);
    buffer_free(&rig->output);
    ZSTD_freeCCtx(rig->context);
    for (int id = 0; id < DICTIONARY_LIMIT; id++) ZSTD_freeCDict(rig->prepared[id]);
}

static key_ref random_key(store *store, generator *random) {
    int database = (int)random_below(random, 2);
    return store_locate(store, database, numbered_key(random_below(random, KEYS)));
}

/* Takes its generator by value, so that it makes the same change in two stores. */
static void change(store *store, generator random, slice text) {
    key_ref key = random_key(store, &random), other = random_key(store, &random);
    bool has_two = key.entry && key.entry != other.entry;
    switch (random_below(&random, 12)) {
    case 0:
        if (key.entry && entry_is_compressed(key.entry)) EXPECT(!store_decompress(&key));
        store_splice_string(&key, random_below(&random, 500), slice_first(text, 9));
        break;
    case 1: has_two ? store_copy(&key, &other) : (void)0; break;
    case 2: has_two ? store_rename(&key, &other) : (void)0; break;
    case 3: key.entry ? store_set_deadline(&key, 5000) : (void)0; break;
    case 4: key.entry ? store_delete(&key, DELETED_BY_COMMAND) : (void)0; break;
    case 5: one_in(&random, 50) ? store_swap(store, 0, 1) : (void)0; break;
    default: store_put_string(&key, text, one_in(&random, 2) ? NEVER : 9000);
    }
    store_release_plain_copies(store, 0);
}

static void change_both(rig *rig, int count) {
    while (count--) {
        size_t longest = one_in(&rig->random, 150) ? COMPRESSIBLE_LIMIT_BYTES + 50 * KIB : 1500;
        slice text = text_of_length(rig, random_below(&rig->random, longest));
        generator same = {random_next(&rig->random)};
        change(rig->primary->store, same, text);
        change(rig->twin->store, same, text);
    }
}

static void flush_all(store *store) {
    for (int i = 0; i < FIXTURE_DATABASES; i++) store_flush(store, i);
    store_flush_dictionaries(store);
}

static void replace_dictionary(rig *rig, int id) {
    store *store = rig->primary->store;
    rig->retiring = id;
    for (size_t i = 0; i < 2 * (size_t)KEYS; i++) {
        key_ref key = store_locate(store, (int)(i % 2), numbered_key(i / 2));
        if (!key.entry || entry_dictionary_id(key.entry) != id) continue;
        EXPECT(!store_drop_dictionary(store, id));
        key = store_ref_of(store, key.keyspace, key.entry);
        store_recode(&key);
    }
    EXPECT(store_drop_dictionary(store, id));
    rig->retiring = -1;
    add_dictionary(rig);
}

static void disturb(rig *rig) {
    store *both[] = {rig->primary->store, rig->twin->store};
    change_both(rig, 10);
    bool flushes = one_in(&rig->random, 8),
         rolls_back = one_in(&rig->random, 2) || (flushes && !one_in(&rig->random, 8));
    for (int i = 0; i < 2; i++) store_begin_group(both[i]), store_begin_undo(both[i]);
    change_both(rig, 10);
    for (int i = 0; i < 2; i++) {
        if (flushes) flush_all(both[i]);
        (rolls_back ? store_roll_back : store_keep_changes)(both[i]);
        store_end_group(both[i]);
    }
    for (int i = 0; i < 20; i++) {
        key_ref key = random_key(both[0], &rig->random);
        if (key.entry) store_recode(&key);
    }
    if (one_in(&rig->random, 3)) replace_dictionary(rig, (int)random_below(&rig->random, USED_IDS));
}

START_TEST(a_replica_gets_the_same_values_while_dictionaries_come_and_go) {
    rig rig;
    rig_start(&rig, _i);
    store *primary = rig.primary->store;
    change_both(&rig, 2 * KEYS);
    ck_assert_uint_lt(primary->used.bytes, rig.twin->store->used.bytes);
    batch_clear(&rig.records);

    fixture *replica = fixture_create(&rig.random, (store_options){0});
    snapshot *snapshot = snapshot_open(primary);
    batch chunk;
    batch_init(&chunk, NULL);
    for (bool has_more = true; has_more; batch_clear(&chunk)) {
        disturb(&rig);
        snapshot_follow(snapshot, batch_read(&rig.records));
        EXPECT(store_apply(replica->store, batch_read(&rig.records), rig.twin->store));
        batch_clear(&rig.records);
        has_more = snapshot_cut(snapshot, &chunk);
        EXPECT(store_apply(replica->store, batch_read(&chunk), rig.twin->store));
    }
    snapshot_close(snapshot);
    batch_free(&chunk);
    ck_assert_uint_eq(store_digest(replica->store), store_digest(rig.twin->store));

    for (int i = 0; i < 10; i++) disturb(&rig);
    EXPECT(store_apply(replica->store, batch_read(&rig.records), NULL));
    ck_assert_uint_eq(store_digest(primary), store_digest(rig.twin->store));
    ck_assert_uint_eq(store_digest(replica->store), store_digest(rig.twin->store));
    compressed_totals here = store_compressed_totals(primary), there = store_compressed_totals(replica->store);
    ck_assert_mem_eq(&here, &there, sizeof here);
    ck_assert_uint_eq(replica->store->compression.decompressions, 0);
    fixture_destroy(replica);
    rig_end(&rig);
}
END_TEST

START_TEST(an_export_is_plain_and_outlasts_its_dictionaries) {
    rig rig;
    rig_start(&rig, _i);
    change_both(&rig, KEYS);
    uint64_t expected = store_digest(rig.twin->store);
    exporter *exporter = export_open(rig.primary->store, (export_order){0});
    replace_dictionary(&rig, 0);
    flush_all(rig.primary->store);
    add_dictionary(&rig);
    buffer file = {0};
    while (export_read(exporter, &file) == EXPORT_RUNNING) continue;
    export_close(exporter);

    flush_all(rig.twin->store);
    importer *importer = import_open_bytes(rig.twin->store, buffer_slice(&file));
    while (import_step(importer) == IMPORT_RUNNING) continue;
    import_close(importer);
    ck_assert_uint_eq(store_digest(rig.twin->store), expected);
    buffer_free(&file);
    rig_end(&rig);
}
END_TEST

static key_ref put_compressed(rig *rig, size_t length) {
    key_ref key = store_locate(rig->primary->store, 0, SLICE("order"));
    store_put_string(&key, text_of_length(rig, length), NEVER);
    EXPECT(entry_is_compressed(key.entry) && entry_string_length(key.entry) == length);
    return key;
}

static void never_told(observer *observer, const record *record) {
    (void)observer;
    ck_abort_msg("An observer was told of a record of kind %d", record->kind);
}

START_TEST(a_change_of_form_is_neither_a_write_nor_a_use_and_needs_room) {
    rig rig;
    rig_start(&rig, _i);
    key_ref key = put_compressed(&rig, COMPRESSIBLE_LIMIT_BYTES);
    fixture *replica = fixture_create(&rig.random, (store_options){0});
    EXPECT(store_apply(replica->store, batch_read(&rig.records), NULL));
    batch_clear(&rig.records);

    fixture *both[] = {rig.primary, replica};
    observer observers[] = {{.tell = never_told}, {.tell = never_told}};
    uint32_t used_at[2];
    for (int i = 0; i < 2; i++) {
        store_observe(both[i]->store, &observers[i], true);
        used_at[i] = store_locate(both[i]->store, 0, key.key).entry->used_at;
        both[i]->now.ms += 100000;
    }
    key.store->compression.encoder.encode = NULL;
    rig.primary->options.maxmemory_bytes = (int64_t)key.store->used.bytes + KIB;
    ck_assert_int_eq(store_recode(&key), RECODE_NO_ROOM);
    rig.primary->options.maxmemory_bytes += COMPRESSIBLE_LIMIT_BYTES;
    ck_assert_int_eq(store_recode(&key), RECODE_MADE_PLAIN);
    EXPECT(store_apply(replica->store, batch_read(&rig.records), NULL));
    for (int i = 0; i < 2; i++) {
        store_commit(both[i]->store);
        const entry *found = store_locate(both[i]->store, 0, SLICE("order")).entry;
        EXPECT(found->type == TYPE_STRING && found->used_at == used_at[i] && both[i]->store->counters.changes == 1);
    }
    fixture_destroy(replica);
    rig_end(&rig);
}
END_TEST

START_TEST(strings_that_are_used_in_parts_stay_plain) {
    rig rig;
    rig_start(&rig, _i);
    key_ref key = put_compressed(&rig, 700);
    EXPECT(!store_decompress(&key));
    store_splice_string(&key, 700, SLICE("more"));
    ck_assert_int_eq(store_recode(&key), RECODE_UNCHANGED);
    EXPECT(!entry_is_compressed(key.entry));

    static const char bitmap[700] = "\1\2\3",
                      sketch[] = "HYLL, and enough of the same, of the same, of the same, of the same";
    store_put_string(&key, (slice){bitmap, sizeof bitmap}, NEVER);
    EXPECT(!entry_is_compressed(key.entry));
    EXPECT(!string_is_compressible(slice_of(sketch)) && string_is_compressible(slice_of(sketch + 1)));
    rig_end(&rig);
}
END_TEST

START_TEST(a_damaged_value_is_an_error_that_names_its_key) {
    rig rig;
    rig_start(&rig, _i);
    key_ref key = put_compressed(&rig, 700);
    entry_payload(key.entry)[0]--; /* it now states a byte less than it holds */
    key.keyspace->compressed.plain_bytes--;
    ck_assert_str_eq(store_decompress(&key), DAMAGED_VALUE);
    ck_assert_int_eq(store_recode(&key), RECODE_DAMAGED);

    exporter *exporter = export_open(key.store, (export_order){0});
    ck_assert_int_eq(export_read(exporter, &rig.output), EXPORT_DAMAGED);
    EXPECT(strstr(export_damage(exporter), "'order'"));
    export_close(exporter);
    rig_end(&rig);
}
END_TEST

static bool applies(store *store, record record) {
    batch records;
    batch_init(&records, NULL);
    batch_append(&records, &record);
    bool fits = store_apply(store, batch_read(&records), NULL);
    batch_free(&records);
    return fits;
}

START_TEST(records_that_would_strand_a_value_are_refused) {
    rig rig;
    rig_start(&rig, _i);
    key_ref key = put_compressed(&rig, 700);
    int id = entry_dictionary_id(key.entry), unused = (id + 1) % USED_IDS;
    const record refused[] = {
        {RECORD_DICTIONARY_DROP, .number = id},
        {RECORD_DICTIONARY_DROP, .number = DICTIONARY_LIMIT},
        {RECORD_DICTIONARY_PUT, .value = SLICE("another dictionary"), .count = id},
        {RECORD_DICTIONARY_PUT, .value = SLICE("another dictionary"), .count = DICTIONARY_LIMIT},
        {RECORD_DICTIONARY_PUT, .value = SLICE("\x37\xa4\x30\xec with no tables"), .count = USED_IDS},
        {RECORD_PUT_COMPRESSED, .key = key.key, .value = SLICE("\xff\x01"), .number = NEVER},
        {RECORD_PUT_COMPRESSED, .key = key.key, .value = SLICE("\xff\x01\x7c no such dictionary"), .number = NEVER},
        {RECORD_PUT_COMPRESSED, .key = key.key, .value = SLICE("\xff\x01\xfc no such id"), .number = NEVER},
        {RECORD_RECODE, .key = SLICE("absent"), .value = SLICE("plain"), .number = NEVER},
        {RECORD_SPLICE, .key = key.key, .value = SLICE("more"), .count = 700},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) ck_assert_msg(!applies(key.store, refused[i]), "Record %zu fits", i);
    EXPECT(applies(key.store, (record){RECORD_DICTIONARY_DROP, .number = unused}));
    rig_end(&rig);
}
END_TEST

SEEDED_SUITE("store/compression", 4, a_replica_gets_the_same_values_while_dictionaries_come_and_go,
             an_export_is_plain_and_outlasts_its_dictionaries,
             a_change_of_form_is_neither_a_write_nor_a_use_and_needs_room, strings_that_are_used_in_parts_stay_plain,
             a_damaged_value_is_an_error_that_names_its_key, records_that_would_strand_a_value_are_refused)
