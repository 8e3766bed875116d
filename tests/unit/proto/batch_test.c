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

static bool lies_in(slice part, ProtobufCBinaryData whole) {
    const char *start = (const char *)whole.data;
    return !part.length || (part.data >= start && part.data + part.length <= start + whole.len);
}

static void expect_sound(const Wire__Batch *message) {
    batch_reader reader = batch_read_message(message);
    for (record read; batch_next(&reader, &read);) {
        EXPECT(read.kind < RECORD_KIND_COUNT && read.event < EVENT_COUNT);
        EXPECT(read.database >= 0 && read.database < DATABASES && (read.number >= 0 || read.kind == RECORD_PUT_SCORE));
        EXPECT((read.kind != RECORD_SWAP && read.kind != RECORD_RENAME) || read.number < DATABASES);
        EXPECT(lies_in(read.key, message->data) && lies_in(read.value, message->data));
    }
    EXPECT(reader.at.lengths == message->n_lengths && reader.at.numbers == message->n_numbers);
}

START_TEST(a_damaged_batch_is_refused_or_safe_to_read) {
    generator random = SEEDED_GENERATOR;
    int refused = 0, taken = 0;
    for (int round = 0; round < 2000; round++) {
        batch batch;
        batch_init(&batch, NULL);
        for (int i = 0; i < 4; i++) {
            record added = random_record(&random, 20);
            batch_append(&batch, &added);
        }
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

SEEDED_SUITE("proto/batch", 5, records_survive_truncation_cuts_and_the_wire, a_damaged_batch_is_refused_or_safe_to_read)
