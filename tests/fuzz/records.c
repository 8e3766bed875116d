#include "tests/fuzz/records.h"

#include "common/binary.h"

/* A byte from here on stands for something rarer than its own value. */
enum { RARE = 0xf0, LONG_STRING_BYTES = 3000, REPEATS = 40 };

/* A batch starts with a byte for its shape, and one for the count of its records. */
enum { WITH_USAGE = 0x20, RECORDS_LIMIT = 64 };

int64_t take_number(slice *input) {
    uint8_t first = take_byte(input);
    if (first < RARE) return first;
    int64_t number = 0;
    slice_copy((char *)&number, take_bytes(input, sizeof number));
    return number;
}

static slice take_text(slice *input) {
    static const char zeros[(0x100 - RARE) * LONG_STRING_BYTES];
    uint8_t first = take_byte(input);
    return first < RARE ? take_bytes(input, first) : (slice){zeros, (size_t)(first - RARE + 1) * LONG_STRING_BYTES};
}

static void take_record(slice *input, batch *batch) {
    uint8_t repeats = take_byte(input);
    record record = {.kind = take_byte(input) % RECORD_KIND_COUNT};
    record.event = take_byte(input) % EVENT_COUNT;
    record.database = take_byte(input) / 0x40;
    record.key = take_text(input);
    record.member = take_text(input);
    record.value = take_text(input);
    record.number = take_number(input);
    record.count = take_number(input);
    /* Half a gigabyte of zeros is a fair thing to ask for, and only takes time. */
    if (record.kind == RECORD_SPLICE && record.number < (int64_t)STRING_LIMIT_BYTES) record.number %= (int64_t)MIB;
    batch_append(batch, &record);

    for (int i = 0; repeats >= RARE && record.value.length < RARE && i < (repeats - RARE) * REPEATS; i++) {
        record.member = (slice){(const char *)&i, sizeof i};
        batch_append(batch, &record);
    }
}

/* The high bits of `shape` choose the columns. */
static void take_usage(slice *input, uint8_t shape, batch *batch) {
    size_t keys = 0;
    batch_reader reader = batch_read(batch);
    for (record read; batch_next(&reader, &read);) keys += record_has_usage(read.kind);
    batch->usage = (usage_reading){.ms = take_number(input), .has_ages = shape & 0x40, .has_later_uses = shape & 0x80};
    batch->usage.tick = (uint16_t)take_number(input);
    batch->usage.sequence = (uint64_t)take_number(input);
    while (keys--) {
        key_usage usage = {.idle_time = (uint32_t)take_number(input)};
        usage.age = (uint32_t)take_number(input);
        usage.frequency = take_byte(input);
        usage.later_uses = (uint64_t)take_number(input);
        batch_append_usage(batch, usage);
    }
}

void take_batch(slice *input, batch_use use, buffer *frames) {
    batch batch;
    batch_init(&batch, NULL);
    uint8_t shape = take_byte(input);
    for (int left = take_byte(input) % RECORDS_LIMIT; left && input->length; left--) take_record(input, &batch);
    if (shape & WITH_USAGE) take_usage(input, shape, &batch);
    for (size_t i = 0; i < batch_frame_count(&batch); i++) {
        Wire__Batch frame = batch_frame(&batch, i);
        frame.continued |= use == AS_CONTINUED_RECORDS;
        append_down(frames, use == AS_CHUNK ? (Wire__Down)DOWN(CHUNK, chunk, &frame)
                                            : (Wire__Down)DOWN(RECORDS, records, &frame));
    }
    batch_free(&batch);
}

enum { LENGTH_BYTES = 2, BODY_LIMIT_BYTES = KIB };

void take_frame(slice *input, buffer *frames) {
    slice body = take_bytes(input, binary_unsigned(take_bytes(input, LENGTH_BYTES), LOW_BYTE_FIRST) % BODY_LIMIT_BYTES);
    binary_append(frames, body.length, FRAME_HEADER_BYTES, LOW_BYTE_FIRST);
    buffer_append(frames, body);
}

void dictate_frame(buffer *input, int step, slice frame) {
    slice body = slice_after(frame, FRAME_HEADER_BYTES);
    EXPECT(body.length < BODY_LIMIT_BYTES);
    buffer_append_byte(input, (char)step);
    binary_append(input, body.length, LENGTH_BYTES, LOW_BYTE_FIRST);
    buffer_append(input, body);
}

static const struct sample {
    record_kind kind;
    const char *key, *member, *value;
    uint8_t number, count;
} samples[] = {
    {RECORD_PUT, "a", "", "text"},
    {RECORD_SPLICE, "a", "", "more", 2, 4},
    {RECORD_CREATE, "b", "", "", 0, TYPE_LIST},
    {RECORD_INSERT, "b", "x", ""},
    {RECORD_INSERT, "b", "y", "", 1},
    {RECORD_REMOVE_RANGE, "b", "", "", 0, 1},
    {RECORD_CREATE, "c", "", "", 0, TYPE_SET},
    {RECORD_PUT_MEMBER, "c", "x", ""},
    {RECORD_PUT_MEMBER, "c", "y", ""},
    {RECORD_REMOVE_MEMBER, "c", "x", ""},
    {RECORD_CREATE, "d", "", "", 0, TYPE_SORTED_SET},
    {RECORD_PUT_SCORE, "d", "x", "", 1},
    {RECORD_CREATE, "e", "", "", 0, TYPE_HASH},
    {RECORD_PUT_FIELD, "e", "x", "1"},
    {RECORD_PUT_EXPIRING_FIELD, "e", "y", "2", 9},
    {RECORD_FIELD_DEADLINE, "e", "x", "", 9},
    {RECORD_CREATE, "g", "", "", 0, TYPE_STREAM},
    {RECORD_STREAM_ADD, "g", "\1\1x", "\2y", 9},
    {RECORD_STREAM_NODE, "g", "\1\1x", "\4\1\1\5\x16\2\1\3\1\1y\5", 1},
    {RECORD_STREAM_TRIM, "g", "", "", 2, 1},
    {RECORD_STREAM_DELETE, "g", "", "", 9},
    {RECORD_STREAM_COUNTERS, "g", "", "one wordone wordone word", 9},
    {RECORD_GROUP_PUT, "g", "x", "one word", 3},
    {RECORD_CONSUMER_PUT, "g", "x", "y", 1, 1},
    {RECORD_PENDING_PUT, "g", "x", "one wordone wordy", 3, 1},
    {RECORD_SHORT_CONSUMER_PUT, "g", "x", "z", 1, 1},
    {RECORD_SHORT_PENDING_PUT, "g", "x", "one wordone wordz", 3, 2},
    {RECORD_SHORT_PENDING_REMOVE, "g", "x", "", 3, 2},
    {RECORD_COPY, "e", "", "h", 0, 9},
    {RECORD_COPY, "g", "", "h", 0, 9},
    {RECORD_RENAME, "a", "", "f"},
    {RECORD_DEADLINE, "f", "", "", 9},
    {RECORD_DELETE, "f", "", ""},
    {RECORD_PUBLISH, "news", "", "text"},
    {RECORD_SCRIPT_PUT, "0123456789012345678901234567890123456789", "", "return 1", 1},
    {RECORD_LIBRARY_PUT, "a", "", "#!lua name=a\nredis.register_function('x', function() end)"},
    {RECORD_LIBRARY_FUNCTION, "a", "x", "text", 2, 1},
    {RECORD_LIBRARY_DROP, "b", "", ""},
    {RECORD_DICTIONARY_PUT, "", "", "some text", 1, 1},
    {RECORD_DICTIONARY_PUT, "", "", "more text", 1, 2},
    {RECORD_PUT_COMPRESSED, "i", "", "\1\1\4damaged"},
    {RECORD_RECODE, "i", "", "\1\1\10damaged", 0, 1},
    {RECORD_RECODE, "i", "", "text"},
    {RECORD_PUT_COMPRESSED_FIELD, "e", "z", "\1\1\4damaged", 9},
    {RECORD_RECODE_FIELD, "e", "x", "\1\1\10damaged", 9, 1},
    {RECORD_RECODE_FIELD, "e", "z", "text", 9},
    {RECORD_DICTIONARY_DROP, "", "", "", 1},
};

static void dictate_text(buffer *input, const char *text) { buffer_print(input, "%c%s", (int)strlen(text), text); }

void dictate_sample(buffer *input) {
    _Static_assert(COUNT_OF(samples) < RECORDS_LIMIT, "take_batch reads them all");
    buffer_print(input, "%c%c", WITH_USAGE, (int)COUNT_OF(samples));
    for (const struct sample *each = samples; each < samples + COUNT_OF(samples); each++) {
        buffer_print(input, "%c%c%c%c", 0, each->kind, EVENT_DEL, 0);
        dictate_text(input, each->key);
        dictate_text(input, each->member);
        dictate_text(input, each->value);
        buffer_print(input, "%c%c", each->number, each->count);
    }
    buffer_print(input, "%c%c%c", 100, 1, 0);
    for (const struct sample *each = samples; each < samples + COUNT_OF(samples); each++)
        if (record_has_usage(each->kind)) buffer_print(input, "%c%c%c%c", 3, 0, 7, 0);
}
