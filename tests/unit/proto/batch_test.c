#include "proto/batch.h"

#include "proto/frame.h"
#include "tests/unit/runner.h"

enum { DATABASES = 3, RECORD_LIMIT = 400 };

static const char filler[400 * KIB] = "the quick brown fox jumps over the lazy dog";

static record random_record(generator *random, size_t largest_value) {
    slice key = {filler + random_below(random, 2), random_below(random, 3)};
    slice value = {filler + 5, random_below(random, one_in(random, 8) ? largest_value : 20)};
    event event = (enum event)random_below(random, EVENT_COUNT);
    int database = (int)random_below(random, DATABASES);
    int64_t number = 1 + (int64_t)random_below(random, 1000);
    const record choices[] = {
        {RECORD_PUT, event, database, key, .value = value, one_in(random, 2) ? NEVER : number},
        {RECORD_DELETE, event, database, key},
        {RECORD_DEADLINE, event, database, key, .number = number},
        {RECORD_SPLICE, event, database, key, .value = value, number, number / 2},
        {RECORD_COPY, event, database, key, .value = value, number % DATABASES, number},
        {RECORD_RENAME, event, database, key, .value = value, number % DATABASES},
        {RECORD_SWAP, event, database, .number = number % DATABASES},
        {RECORD_FLUSH, event, database},
        {RECORD_CREATE, event, database, key, .number = number, TYPE_HASH},
        {RECORD_PUT_FIELD, event, database, key, slice_first(value, 5), value},
        {RECORD_PUT_SCORE, event, database, key, value, .number = number_of_score(-0.1 * (double)number)},
        {RECORD_REMOVE_RANGE, event, database, key, .number = number, number / 2},
    };
    return choices[random_below(random, COUNT_OF(choices))];
}

/* Returns the end of those that it has read. */
static const record *expect_records(batch_reader reader, const record *expected) {
    for (record read; batch_next(&reader, &read); expected++) {
        EXPECT(read.kind == expected->kind && read.event == expected->event && read.database == expected->database);
        EXPECT(read.number == expected->number && read.count == expected->count);
        EXPECT_SLICE(read.key, expected->key);
        EXPECT_SLICE(read.member, expected->member);
        EXPECT_SLICE(read.value, expected->value);
    }
    return expected;
}

static const record *expect_frame(const batch *batch, size_t index, const record *expected) {
    Wire__Batch sent = batch_frame(batch, index);
    buffer frame = {0};
    frame_append(&frame, &sent.base);
    ck_assert_uint_eq(frame_bytes(buffer_slice(&frame)), frame.length);
    ck_assert_uint_lt(frame.length, MIB + 2 * sizeof filler);

    Wire__Batch *received = frame_unpack(&wire__batch__descriptor, buffer_slice(&frame));
    ck_assert_pstr_eq(batch_check(received, DATABASES), NULL);
    ck_assert_int_eq(received->continued, index + 1 < batch_frame_count(batch));
    expected = expect_records(batch_read_message(received), expected);
    frame_release(received);
    buffer_free(&frame);
    return expected;
}

START_TEST(records_survive_truncation_cuts_and_the_wire) {
    generator random = SEEDED_GENERATOR;
    meter meter = {0};
    batch batch;
    batch_init(&batch, &meter);
    record model[RECORD_LIMIT];
    batch_mark marks[RECORD_LIMIT];
    for (size_t count = 0; count < RECORD_LIMIT;) {
        marks[count] = batch_end(&batch);
        model[count] = random_record(&random, sizeof filler - 5);
        batch_append(&batch, &model[count++]);
        if (!one_in(&random, 30)) continue;
        count -= 1 + random_below(&random, MIN(count, 30));
        batch_truncate(&batch, marks[count]);
    }
    ck_assert_ptr_eq(expect_records(batch_read(&batch), model), model + RECORD_LIMIT);

    const record *next = model;
    for (size_t i = 0; i < batch_frame_count(&batch); i++) next = expect_frame(&batch, i, next);
    ck_assert_ptr_eq(next, model + RECORD_LIMIT);
    batch_free(&batch);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

static bool has_usage(const record *record) { return record->kind == RECORD_PUT || record->kind == RECORD_CREATE; }

/* The keys' usages are numbered from 0. */
static void fill_chunk(generator *random, batch *chunk, int records, size_t largest_value) {
    chunk->usage = (usage_reading){1000, 7, RECORD_LIMIT, one_in(random, 2), one_in(random, 2)};
    for (uint32_t number = 0; records--;) {
        record added = random_record(random, largest_value);
        batch_append(chunk, &added);
        if (has_usage(&added)) batch_append_usage(chunk, (key_usage){number, number, (uint8_t)number, number});
        number += has_usage(&added);
    }
}

START_TEST(each_frame_of_a_chunk_has_the_usage_of_its_own_keys) {
    generator random = SEEDED_GENERATOR;
    batch chunk;
    batch_init(&chunk, NULL);
    fill_chunk(&random, &chunk, RECORD_LIMIT, sizeof filler - 5);
    ck_assert_uint_gt(batch_frame_count(&chunk), 1);
    uint32_t number = 0;
    for (size_t i = 0; i < batch_frame_count(&chunk); i++) {
        Wire__Batch frame = batch_frame(&chunk, i);
        ck_assert_pstr_eq(batch_check(&frame, DATABASES), NULL);
        batch_reader reader = batch_read_message(&frame);
        for (record read; batch_next(&reader, &read);) {
            if (!has_usage(&read)) continue;
            key_usage usage = batch_next_usage(&reader);
            EXPECT(usage.age == (chunk.usage.has_ages ? number : 0) && usage.frequency == (uint8_t)number);
            EXPECT(usage.later_uses == (chunk.usage.has_later_uses ? number : 0) && usage.idle_time == number++);
        }
    }
    ck_assert_uint_eq(number, chunk.frequencies.length);
    batch_free(&chunk);
}
END_TEST

static bool lies_in(slice part, ProtobufCBinaryData whole) {
    const char *start = (const char *)whole.data;
    return !part.length || (part.data >= start && part.data + part.length <= start + whole.len);
}

static void expect_sound(const Wire__Batch *message) {
    batch_reader reader = batch_read_message(message);
    for (record read; batch_next(&reader, &read);) {
        EXPECT(read.kind < RECORD_KIND_COUNT && read.event < EVENT_COUNT);
        EXPECT(read.database >= 0 && read.database < DATABASES && (read.number >= 0 || read.kind == RECORD_PUT_SCORE));
        EXPECT((read.kind != RECORD_SWAP && read.kind != RECORD_RENAME && read.kind != RECORD_COPY) ||
               read.number < DATABASES);
        EXPECT(lies_in(read.key, message->data) && lies_in(read.value, message->data));
        if (message->usage_ms && has_usage(&read))
            EXPECT(batch_next_usage(&reader).later_uses <= message->usage_sequence);
    }
    EXPECT(reader.at.lengths == message->n_lengths && reader.at.numbers == message->n_numbers);
    EXPECT(reader.usages_read == message->n_idle_times && reader.usages_read == message->frequencies.len);
}

START_TEST(a_damaged_batch_is_refused_or_safe_to_read) {
    generator random = SEEDED_GENERATOR;
    int refused = 0, taken = 0;
    for (int round = 0; round < 2000; round++) {
        batch batch;
        batch_init(&batch, NULL);
        fill_chunk(&random, &batch, 4, 20);
        Wire__Batch sent = batch_frame(&batch, 0);
        buffer frame = {0};
        frame_append(&frame, &sent.base);
        char *damaged = frame.data + random_below(&random, frame.length);
        *damaged = (char)(*damaged ^ 1 << random_below(&random, 8));

        Wire__Batch *received = frame_unpack(&wire__batch__descriptor, buffer_slice(&frame));
        const char *problem = received ? batch_check(received, DATABASES) : NULL;
        if (received && !problem) expect_sound(received);
        refused += problem != NULL;
        taken += received && !problem;
        frame_release(received);
        buffer_free(&frame);
        batch_free(&batch);
    }
    ck_assert(refused > 100 && taken > 100);
}
END_TEST

SEEDED_SUITE("proto/batch", 5, records_survive_truncation_cuts_and_the_wire,
             each_frame_of_a_chunk_has_the_usage_of_its_own_keys, a_damaged_batch_is_refused_or_safe_to_read)
