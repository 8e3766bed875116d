#include "proto/batch.h"

#include <math.h>

#include "common/invariant.h"

/* Set in a record's kind if its key is that of the record before, and is left out. */
enum { SAME_KEY = 128 };

const char TOO_NEW[] = "it holds something that only a newer release knows";

/* Far beyond any real clock or count of uses, and far from overflowing. */
#define USAGE_LIMIT_MS (INT64_C(1) << 50)
#define USAGE_SEQUENCE_LIMIT (UINT64_C(1) << 62)

/* With ANY_BITS, the record's count may be any number too. */
typedef enum number_use { NO_NUMBER, A_DEADLINE, A_DATABASE, A_SIZE, A_SCORE, ANY_BITS } number_use;

/* Which fields each kind of record has on the wire. */
static const struct shape {
    bool key, member, value;
    number_use number;
    bool count;
} shapes[RECORD_KIND_COUNT] = {
    [RECORD_SELECT] = {.number = A_DATABASE},
    [RECORD_PUT] = {.key = true, .value = true, .number = A_DEADLINE},
    [RECORD_DELETE] = {.key = true},
    [RECORD_DEADLINE] = {.key = true, .number = A_DEADLINE},
    [RECORD_SPLICE] = {.key = true, .value = true, .number = A_SIZE, .count = true},
    [RECORD_RENAME] = {.key = true, .value = true, .number = A_DATABASE},
    [RECORD_SWAP] = {.number = A_DATABASE},
    [RECORD_PUBLISH] = {.key = true, .value = true},
    [RECORD_SHARD_PUBLISH] = {.key = true, .value = true},
    [RECORD_SCRIPT_PUT] = {.key = true, .value = true, .number = A_SIZE},
    [RECORD_SCRIPT_DROP] = {.key = true},
    [RECORD_NOTICE] = {.key = true},
    [RECORD_CREATE] = {.key = true, .number = A_DEADLINE, .count = true},
    [RECORD_PUT_FIELD] = {.key = true, .member = true, .value = true},
    [RECORD_PUT_MEMBER] = {.key = true, .member = true},
    [RECORD_PUT_SCORE] = {.key = true, .member = true, .number = A_SCORE},
    [RECORD_REMOVE_MEMBER] = {.key = true, .member = true},
    [RECORD_INSERT] = {.key = true, .member = true, .number = A_SIZE},
    [RECORD_REMOVE_RANGE] = {.key = true, .number = A_SIZE, .count = true},
    [RECORD_PUT_EXPIRING_FIELD] = {.key = true, .member = true, .value = true, .number = A_DEADLINE},
    [RECORD_FIELD_DEADLINE] = {.key = true, .member = true, .number = A_DEADLINE},
    [RECORD_STREAM_ADD] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_STREAM_NODE] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_STREAM_DELETE] = {.key = true, .number = ANY_BITS, .count = true},
    [RECORD_STREAM_REMOVE] = {.key = true, .number = ANY_BITS, .count = true},
    [RECORD_STREAM_TRIM] = {.key = true, .number = ANY_BITS, .count = true},
    [RECORD_STREAM_COUNTERS] = {.key = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_GROUP_PUT] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_GROUP_REMOVE] = {.key = true, .member = true},
    [RECORD_CONSUMER_PUT] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_CONSUMER_REMOVE] = {.key = true, .member = true, .value = true},
    [RECORD_PENDING_PUT] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_PENDING_REMOVE] = {.key = true, .member = true, .number = ANY_BITS, .count = true},
    [RECORD_LIBRARY_PUT] = {.key = true, .value = true},
    [RECORD_LIBRARY_FUNCTION] = {.key = true, .member = true, .value = true, .number = A_SIZE, .count = true},
    [RECORD_LIBRARY_DROP] = {.key = true},
    [RECORD_SHORT_CONSUMER_PUT] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_SHORT_PENDING_PUT] = {.key = true, .member = true, .value = true, .number = ANY_BITS, .count = true},
    [RECORD_SHORT_PENDING_REMOVE] = {.key = true, .member = true, .number = ANY_BITS, .count = true},
    [RECORD_COPY] = {.key = true, .value = true, .number = A_DATABASE, .count = true},
    [RECORD_DICTIONARY_PUT] = {.value = true, .number = A_SIZE, .count = true},
    [RECORD_DICTIONARY_DROP] = {.number = A_SIZE},
    [RECORD_PUT_COMPRESSED] = {.key = true, .value = true, .number = A_DEADLINE},
    [RECORD_RECODE] = {.key = true, .value = true, .number = A_DEADLINE, .count = true},
    [RECORD_PUT_COMPRESSED_FIELD] = {.key = true, .member = true, .value = true, .number = A_DEADLINE},
    [RECORD_RECODE_FIELD] = {.key = true, .member = true, .value = true, .number = A_DEADLINE, .count = true},
};

void batch_init(batch *batch, meter *meter) {
    buffer empty = {.meter = meter};
    *batch = (struct batch){empty, empty, empty, empty, empty, {empty}, empty};
    batch->idle_times = batch->frequencies = batch->ages = batch->later_uses = empty;
}

static void empty_columns(batch *batch, void (*empty)(buffer *)) {
    buffer *columns[] = {&batch->kinds, &batch->events, &batch->lengths, &batch->numbers, &batch->data, &batch->cuts};
    for (size_t i = 0; i < COUNT_OF(columns); i++) empty(columns[i]);
    segments_clear(&batch->shared);
    batch->latest.has_database = batch->latest.has_key = false;
    batch->frame_start = 0;
}

static void empty_usage(batch *batch, void (*empty)(buffer *)) {
    buffer *columns[] = {&batch->idle_times, &batch->frequencies, &batch->ages, &batch->later_uses};
    for (size_t i = 0; i < COUNT_OF(columns); i++) empty(columns[i]);
    batch->usage = (usage_reading){0};
}

void batch_free(batch *batch) {
    empty_columns(batch, buffer_free);
    empty_usage(batch, buffer_free);
}

void batch_clear(batch *batch) {
    empty_columns(batch, buffer_clear);
    if (batch->usage.ms) empty_usage(batch, buffer_clear);
}

static void append_head(batch *batch, unsigned kind, event event) {
    buffer_append_byte(&batch->kinds, (char)kind);
    buffer_append_byte(&batch->events, (char)event);
}

static void append_string(batch *batch, slice string) {
    *BUFFER_PUSH(&batch->lengths, uint32_t) = (uint32_t)string.length;
    buffer_append(&batch->data, string);
}

static void append_value(batch *batch, const record *record) {
    if (record->value.length < FRAME_TARGET_BYTES || !record->blob) {
        append_string(batch, record->value);
        return;
    }
    *BUFFER_PUSH(&batch->lengths, uint32_t) = (uint32_t)record->value.length;
    segments_append(&batch->shared, (segment){record->blob, record->value, batch->data.length});
}

static void append_number(batch *batch, int64_t number) { *BUFFER_PUSH(&batch->numbers, int64_t) = number; }

/* Returns SAME_KEY if the key need not be written again, else 0. */
static unsigned append_key(batch *batch, slice key) {
    if (batch->latest.has_key &&
        slice_equals(key, (slice){batch->data.data + batch->latest.key_offset, batch->latest.key_length}))
        return SAME_KEY;
    batch->latest.has_key = true;
    batch->latest.key_offset = batch->data.length;
    batch->latest.key_length = key.length;
    append_string(batch, key);
    return 0;
}

void batch_append(batch *batch, const record *record) {
    if (batch_bytes(batch) >= batch->frame_start + FRAME_TARGET_BYTES) {
        *BUFFER_PUSH(&batch->cuts, batch_mark) = batch_end(batch);
        batch->frame_start = batch_bytes(batch);
        batch->latest.has_database = batch->latest.has_key = false;
    }
    if (!batch->latest.has_database || batch->latest.database != record->database) {
        append_head(batch, RECORD_SELECT, EVENT_NONE);
        append_number(batch, record->database);
        batch->latest.has_database = true;
        batch->latest.database = record->database;
    }
    const struct shape *shape = &shapes[record->kind];
    append_head(batch, record->kind | (shape->key ? append_key(batch, record->key) : 0), record->event);
    if (shape->member) append_string(batch, record->member);
    if (shape->value) append_value(batch, record);
    if (shape->number)
        append_number(batch, shape->number == A_DEADLINE && record->number == NEVER ? 0 : record->number);
    if (shape->count) append_number(batch, record->count);
}

void batch_append_usage(batch *batch, key_usage usage) {
    *BUFFER_PUSH(&batch->idle_times, uint32_t) = usage.idle_time;
    buffer_append_byte(&batch->frequencies, (char)usage.frequency);
    if (batch->usage.has_ages) *BUFFER_PUSH(&batch->ages, uint32_t) = usage.age;
    if (batch->usage.has_later_uses) *BUFFER_PUSH(&batch->later_uses, uint64_t) = usage.later_uses;
}

batch_mark batch_end(const batch *batch) {
    return (batch_mark){batch->kinds.length, BUFFER_COUNT(&batch->lengths, uint32_t),
                        BUFFER_COUNT(&batch->numbers, int64_t), batch->data.length, segments_count(&batch->shared)};
}

void batch_truncate(batch *batch, batch_mark mark) {
    INVARIANT(!batch->usage.ms); /* chunks are never rolled back */
    batch->kinds.length = batch->events.length = mark.records;
    batch->lengths.length = mark.lengths * sizeof(uint32_t);
    batch->numbers.length = mark.numbers * sizeof(int64_t);
    batch->data.length = mark.data;
    segments_truncate(&batch->shared, mark.shared);

    size_t cuts = BUFFER_COUNT(&batch->cuts, batch_mark);
    while (cuts && BUFFER_ITEMS(&batch->cuts, batch_mark)[cuts - 1].records >= mark.records) cuts--;
    batch->cuts.length = cuts * sizeof(batch_mark);
    batch->frame_start = 0; /* so that a batch which is still large is cut here */
    batch->latest.has_database = batch->latest.has_key = false;
}

/* A column that has never been used has no memory to point into. */
static void *column_at(const buffer *column, size_t offset) { return column->data ? column->data + offset : NULL; }

static size_t count_usages(const uint8_t *kinds, size_t records) {
    size_t count = 0;
    for (size_t i = 0; i < records; i++) count += record_has_usage(kinds[i] & ~SAME_KEY);
    return count;
}

static void add_usage(Wire__Batch *message, const batch *batch, size_t first_record) {
    size_t first = count_usages(column_at(&batch->kinds, 0), first_record);
    size_t count = count_usages(message->kinds.data, message->kinds.len);
    message->usage_ms = batch->usage.ms;
    message->usage_tick = batch->usage.tick;
    message->usage_sequence = batch->usage.sequence;
    message->frequencies = (ProtobufCBinaryData){count, column_at(&batch->frequencies, first)};
    message->n_idle_times = count;
    message->idle_times = column_at(&batch->idle_times, first * sizeof(uint32_t));
    if (batch->usage.has_ages) {
        message->n_ages = count;
        message->ages = column_at(&batch->ages, first * sizeof(uint32_t));
    }
    if (batch->usage.has_later_uses) {
        message->n_later_uses = count;
        message->later_uses = column_at(&batch->later_uses, first * sizeof(uint64_t));
    }
}

static Wire__Batch columns_between(const batch *batch, batch_mark from, batch_mark to) {
    Wire__Batch message = WIRE__BATCH__INIT;
    message.kinds = (ProtobufCBinaryData){to.records - from.records, column_at(&batch->kinds, from.records)};
    message.events = (ProtobufCBinaryData){to.records - from.records, column_at(&batch->events, from.records)};
    message.data = (ProtobufCBinaryData){to.data - from.data, column_at(&batch->data, from.data)};
    message.n_lengths = to.lengths - from.lengths;
    message.lengths = column_at(&batch->lengths, from.lengths * sizeof(uint32_t));
    message.n_numbers = to.numbers - from.numbers;
    message.numbers = column_at(&batch->numbers, from.numbers * sizeof(int64_t));
    if (batch->usage.ms) add_usage(&message, batch, from.records);
    return message;
}

static batch_mark start_of_frame(const batch *batch, size_t index) {
    if (index == batch_frame_count(batch)) return batch_end(batch);
    return index ? BUFFER_ITEMS(&batch->cuts, batch_mark)[index - 1] : (batch_mark){0};
}

Wire__Batch batch_frame(const batch *batch, size_t index) {
    Wire__Batch message = columns_between(batch, start_of_frame(batch, index), start_of_frame(batch, index + 1));
    message.continued = index + 1 < batch_frame_count(batch);
    return message;
}

const segment *batch_frame_value(const batch *batch, size_t index) {
    size_t first = start_of_frame(batch, index).shared;
    return first < start_of_frame(batch, index + 1).shared ? segments_at(&batch->shared, first) : NULL;
}

slice batch_final_value(const Wire__Batch *message) {
    unsigned kind = message->kinds.len ? message->kinds.data[message->kinds.len - 1] & ~SAME_KEY : RECORD_SELECT;
    bool is_kept_whole = kind == RECORD_PUT || kind == RECORD_PUBLISH || kind == RECORD_SHARD_PUBLISH;
    size_t length = is_kept_whole ? message->lengths[message->n_lengths - 1] : 0;
    if (length < FRAME_TARGET_BYTES) return SLICE("");
    return (slice){(const char *)message->data.data + message->data.len - length, length};
}

batch_reader batch_read(const batch *batch) {
    return (batch_reader){columns_between(batch, (batch_mark){0}, batch_end(batch)), &batch->shared};
}

static slice take_string(batch_reader *reader) {
    size_t length = reader->columns.lengths[reader->at.lengths++];
    if (!length) return SLICE("");
    reader->at.data += length;
    return (slice){(const char *)reader->columns.data.data + reader->at.data - length, length};
}

static void take_value(batch_reader *reader, record *record) {
    size_t length = reader->columns.lengths[reader->at.lengths];
    bool may_be_shared =
        length >= FRAME_TARGET_BYTES && reader->shared && reader->at.shared < segments_count(reader->shared);
    const segment *next = may_be_shared ? segments_at(reader->shared, reader->at.shared) : NULL;
    if (!next || next->position != reader->at.data) {
        record->value = take_string(reader);
        return;
    }
    reader->at.lengths++;
    reader->at.shared++;
    record->value = next->bytes;
    record->blob = next->blob;
}

static int64_t take_number(batch_reader *reader) { return reader->columns.numbers[reader->at.numbers++]; }

static void take_record(batch_reader *reader, record *record) {
    unsigned head = reader->columns.kinds.data[reader->at.records];
    *record = (struct record){
        .kind = head & ~SAME_KEY,
        .event = reader->columns.events.data[reader->at.records++],
        .database = reader->database,
    };
    /* An event of a newer release is not announced. */
    if (record->event >= EVENT_COUNT) record->event = record->kind == RECORD_DELETE ? EVENT_DEL : EVENT_NONE;
    const struct shape *shape = &shapes[record->kind];
    if (shape->key && !(head & SAME_KEY)) reader->key = take_string(reader);
    if (shape->key) record->key = reader->key;
    if (shape->member) record->member = take_string(reader);
    if (shape->value) take_value(reader, record);
    if (shape->number) record->number = take_number(reader);
    if (shape->number == A_DEADLINE && record->number == 0) record->number = NEVER;
    if (shape->count) record->count = take_number(reader);
}

bool batch_next(batch_reader *reader, record *record) {
    while (reader->at.records < reader->columns.kinds.len) {
        take_record(reader, record);
        if (record->kind != RECORD_SELECT) return true;
        reader->database = (int)record->number;
    }
    return false;
}

usage_reading batch_usage_reading(const batch_reader *reader) {
    const Wire__Batch *message = &reader->columns;
    return (usage_reading){message->usage_ms, (uint16_t)message->usage_tick, message->usage_sequence, message->n_ages,
                           message->n_later_uses};
}

key_usage batch_next_usage(batch_reader *reader) {
    const Wire__Batch *message = &reader->columns;
    size_t at = reader->usages_read++;
    return (key_usage){message->idle_times[at], message->n_ages ? message->ages[at] : 0, message->frequencies.data[at],
                       message->n_later_uses ? message->later_uses[at] : 0};
}

/* Idle times, ages and levels stop at limits of the receiver's, so any value of those will do. */
static const char *check_usage(const Wire__Batch *message) {
    size_t keys = message->usage_ms ? count_usages(message->kinds.data, message->kinds.len) : 0;
    if (message->n_idle_times != keys || message->frequencies.len != keys ||
        (message->n_ages && message->n_ages != keys) || (message->n_later_uses && message->n_later_uses != keys))
        return "a batch has usage data for more or fewer keys than it holds";
    bool is_sound = message->usage_ms >= 0 && message->usage_ms < USAGE_LIMIT_MS && message->usage_tick <= UINT16_MAX &&
                    message->usage_sequence < USAGE_SEQUENCE_LIMIT;
    for (size_t i = 0; i < message->n_later_uses; i++) is_sound &= message->later_uses[i] <= message->usage_sequence;
    return is_sound ? NULL : "a batch has usage data that is out of range";
}

/* After this, reading cannot run off the end of a column. */
static const char *check_columns(const Wire__Batch *message) {
    if (message->events.len != message->kinds.len) return "a batch has more or fewer events than records";
    size_t lengths = 0, numbers = 0, data = 0;
    bool has_key = false;
    for (size_t i = 0; i < message->kinds.len; i++) {
        unsigned head = message->kinds.data[i], kind = head & ~SAME_KEY;
        if (kind >= RECORD_KIND_COUNT) return TOO_NEW;
        if (head & SAME_KEY && !has_key) return "a record repeats the previous key, but there is none";
        const struct shape *shape = &shapes[kind];
        has_key |= shape->key;
        lengths += (size_t)(shape->key && !(head & SAME_KEY)) + shape->member + shape->value;
        numbers += (size_t)(shape->number != NO_NUMBER) + shape->count;
    }
    for (size_t i = 0; i < message->n_lengths; i++) {
        if (message->lengths[i] > STRING_LIMIT_BYTES) return "a record holds a string of over 512 MB";
        data += message->lengths[i];
    }
    bool agree = lengths == message->n_lengths && numbers == message->n_numbers && data == message->data.len;
    return agree ? NULL : "the columns of a batch do not add up";
}

static bool is_in_range(number_use use, int64_t number, int database_count) {
    if (use == A_SCORE) return !isnan(score_of_number(number));
    return number >= 0 && (use != A_DATABASE || number < database_count);
}

const char *batch_check(const Wire__Batch *message, int database_count) {
    const char *problem = check_columns(message);
    if (!problem) problem = check_usage(message);
    if (problem) return problem;
    batch_reader reader = batch_read_message(message);
    while (reader.at.records < message->kinds.len) {
        record record;
        take_record(&reader, &record);
        number_use use = shapes[record.kind].number;
        if (use != ANY_BITS && (!is_in_range(use, record.number, database_count) || record.count < 0))
            return "a record holds a number that is out of range";
        if (shapes[record.kind].member && shapes[record.kind].number == A_DEADLINE && record.number != NEVER &&
            record.number > FIELD_DEADLINE_LIMIT_MS)
            return "a field's deadline is out of range";
        if (record.kind == RECORD_SCRIPT_PUT && record.key.length != SHA_TEXT_BYTES)
            return "a script's name is not a SHA-1";
        if (record.kind == RECORD_CREATE && record.count >= TYPE_COUNT) return TOO_NEW;
        if (record.kind == RECORD_CREATE && record.count == TYPE_STRING)
            return "a record creates a string as a collection";
        if (record.kind == RECORD_SPLICE && (uint64_t)record.number + record.value.length > STRING_LIMIT_BYTES)
            return "a record grows a string to over 512 MB";
    }
    return NULL;
}
