/* Streams that are built by random changes of every kind: their pieces, their ranges, and damage to their records. */
#include "server/store/apply.h"
#include "server/store/streams/change_stream.h"
#include "tests/unit/server/store/fixture.h"

static void deliver(batch *records, fixture *receiver) {
    EXPECT(store_apply(receiver->store, batch_read(records), receiver->store));
    batch_clear(records);
}

START_TEST(a_stream_that_changes_while_it_is_sent_arrives_whole) {
    generator random = SEEDED_GENERATOR;
    fixture *sender = fixture_create(&random, (store_options){.stream_node_entries = 4});
    fixture *receiver = fixture_create(&random, (store_options){.stream_node_entries = 1 + _i % 7});
    key_ref key = store_locate(sender->store, 0, SLICE("stream"));
    batch records;
    batch_init(&records, NULL);
    for (int round = 0; round < 100; round++) {
        sender->store->journal.records = NULL;
        store_create_value(&key, TYPE_STREAM, NEVER);
        for (uint64_t left = random_below(&random, 600); left; left--) change_stream_at_random(&key, &random);

        sender->store->journal.records = &records;
        uint64_t most_changes = random_below(&random, 12);
        for (transfer sent = {0}; !stream_operations.append_piece(&(piece_writer){&records, 0, key.entry, 0}, &sent);) {
            sent.has_begun = true;
            for (uint64_t left = random_below(&random, most_changes + 1); left; left--)
                change_stream_at_random(&key, &random);
            most_changes -= most_changes && one_in(&random, 20);
            deliver(&records, receiver);
            const stream *partial = stream_of(store_locate(receiver->store, 0, key.key).entry);
            EXPECT(partial->counters.greatest_deleted_id == stream_of(key.entry)->counters.greatest_deleted_id);
        }
        deliver(&records, receiver);
        EXPECT(store_digest(receiver->store) == store_digest(sender->store));
    }
    fixture_destroy(sender);
    fixture_destroy(receiver);
    batch_free(&records);
}
END_TEST

/* Returns the IDs, which the caller must free. */
static buffer walk(const stream *stream, id_range range, bool is_backwards) {
    buffer ids = {0};
    stream_walker walker;
    stream_walk(&walker, stream, range, is_backwards);
    for (stream_entry each; stream_next(&walker, &each);) *BUFFER_PUSH(&ids, stream_id) = each.id;
    return ids;
}

START_TEST(a_range_is_a_part_of_the_whole_in_either_direction) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.stream_node_entries = 3 * _i});
    key_ref key = store_locate(fixture->store, 0, SLICE("stream"));
    for (int step = 0; step < 2000; step++) {
        change_stream_at_random(&key, &random);
        const stream *stream = stream_of(key.entry);
        uint64_t ms_count = stream_id_ms(stream->counters.last_id) + 2;
        id_range range = {stream_id_of(random_below(&random, ms_count), 1),
                          stream_id_of(random_below(&random, ms_count), 1)};
        buffer all = walk(stream, ALL_IDS, false), forwards = walk(stream, range, false),
               backwards = walk(stream, range, true);
        size_t count = BUFFER_COUNT(&forwards, stream_id), found = 0;
        EXPECT(backwards.length == forwards.length);
        for (size_t i = 0; i < BUFFER_COUNT(&all, stream_id); i++) {
            stream_id id = BUFFER_ITEMS(&all, stream_id)[i];
            if (id < range.first || id > range.last) continue;
            EXPECT(found < count && BUFFER_ITEMS(&forwards, stream_id)[found] == id);
            EXPECT(BUFFER_ITEMS(&backwards, stream_id)[count - ++found] == id);
        }
        EXPECT(found == count);
        buffer_free(&all);
        buffer_free(&forwards);
        buffer_free(&backwards);
    }
    fixture_destroy(fixture);
}
END_TEST

static void append_damaged(batch *damaged, record record, generator *random) {
    buffer bytes = {0};
    slice *part = one_in(random, 3) ? &record.member : &record.value;
    buffer_append(&bytes, *part);
    if (bytes.length && one_in(random, 4))
        bytes.length = random_below(random, bytes.length);
    else if (bytes.length)
        bytes.data[random_below(random, MIN(bytes.length, 60))] = (char)random_next(random);
    else if (record.kind != RECORD_CREATE)
        record.number = (int64_t)random_below(random, 50);
    *part = buffer_slice(&bytes);
    batch_append(damaged, &record);
    buffer_free(&bytes);
}

static void expect_sound(const stream *stream) {
    stream_id last_id = 0;
    stream_walker walker;
    stream_walk(&walker, stream, ALL_IDS, false);
    for (stream_entry each, found; stream_next(&walker, &each); last_id = each.id)
        EXPECT(each.id > last_id && fields_are_valid(each.fields) && stream_find(stream, each.id, &found));
    EXPECT(last_id == stream_last_id(stream) && last_id <= stream->counters.last_id);
}

START_TEST(a_damaged_record_is_refused_or_leaves_a_sound_stream) {
    generator random = SEEDED_GENERATOR;
    fixture *sender = fixture_create(&random, (store_options){.stream_node_entries = 4});
    fixture *receiver = fixture_create(&random, (store_options){.stream_node_entries = 4});
    key_ref key = store_locate(sender->store, 0, SLICE("stream"));
    batch records, damaged;
    batch_init(&records, NULL);
    batch_init(&damaged, NULL);
    int refusals = 0;
    for (int round = 0; round < 300; round++) {
        store_create_value(&key, TYPE_STREAM, NEVER);
        for (int i = 0; i < 100; i++) change_stream_at_random(&key, &random);
        stream_operations.append_piece(&(piece_writer){&records, 0, key.entry, SIZE_MAX}, &(transfer){0});
        sender->store->journal.records = &records;
        for (int i = 0; i < 50; i++) change_stream_at_random(&key, &random);
        sender->store->journal.records = NULL;

        batch_reader reader = batch_read(&records);
        for (record each; batch_next(&reader, &each); batch_clear(&damaged)) {
            if (one_in(&random, 4))
                append_damaged(&damaged, each, &random);
            else
                batch_append(&damaged, &each);
            refusals += !store_apply(receiver->store, batch_read(&damaged), receiver->store);
        }
        batch_clear(&records);
        expect_sound(stream_of(store_locate(receiver->store, 0, key.key).entry));
        store_digest(receiver->store); /* it checks the counts */
    }
    ck_assert_int_gt(refusals, 0);
    fixture_destroy(sender);
    fixture_destroy(receiver);
    batch_free(&records);
    batch_free(&damaged);
}
END_TEST

SEEDED_SUITE("store/stream", 4, a_damaged_record_is_refused_or_leaves_a_sound_stream,
             a_stream_that_changes_while_it_is_sent_arrives_whole, a_range_is_a_part_of_the_whole_in_either_direction)
