/* A batch is a list of records, stored in columns: kinds, events, string lengths, numbers and string bytes. This
 * collects records into one, cuts it into frames for the wire, and reads them back. A *chunk* is a batch of a
 * snapshot. */
#pragma once

#include "common/containers/segments.h"
#include "proto/record.h"
#include "proto/replication.pb-c.h"

/* A frame ends with the record that takes it to this size. A value of this size is not copied into a batch if it lies
 * in a blob; so a frame has at most one such value, at the very end of its data. */
enum { FRAME_TARGET_BYTES = MIB };

/* A position in a batch, as a count of the items in each column. */
typedef struct batch_mark {
    size_t records, lengths, numbers, data, shared;
} batch_mark;

/* The LRU and LFU state of a key in a chunk. replication.proto has the units. */
typedef struct key_usage {
    uint32_t idle_time, age;
    uint8_t frequency;
    uint64_t later_uses;
} key_usage;

/* The sender's clocks when it made a chunk. Each key_usage is relative to these. */
typedef struct usage_reading {
    int64_t ms; /* 0 if the batch carries no usage */
    uint16_t tick;
    uint64_t sequence;
    bool has_ages, has_later_uses;
} usage_reading;

typedef struct batch {
    buffer kinds, events, lengths, numbers, data;
    segment_list shared; /* the values that are missing from `data`, by where they belong */
    buffer cuts;         /* batch_mark: where each frame but the first begins */

    usage_reading usage; /* set before the first record of a chunk */
    buffer idle_times, frequencies, ages, later_uses;

    /* What the next record need not repeat. Every frame starts without it. */
    struct {
        bool has_database, has_key;
        int database;
        size_t key_offset, key_length;
    } latest;
    size_t frame_start; /* the batch's size at the latest cut */
} batch;

void batch_init(batch *batch, meter *meter);
void batch_free(batch *batch);
void batch_clear(batch *batch);

static inline bool batch_is_empty(const batch *batch) { return batch->kinds.length == 0; }

/* The bytes that the columns take in memory, which is about what they take on the wire. */
static inline size_t batch_bytes(const batch *batch) {
    return 2 * batch->kinds.length + batch->lengths.length + batch->numbers.length + batch->data.length +
           batch->shared.bytes;
}

/* Copies the record into the batch. A large value that lies in a blob is shared instead. */
void batch_append(batch *batch, const record *record);

/* If the batch has a usage reading, this must be called once for each Put and Create, in their order. */
void batch_append_usage(batch *batch, key_usage usage);

batch_mark batch_end(const batch *batch);
void batch_truncate(batch *batch, batch_mark mark);

/* A batch goes out as frames of about a megabyte. Returns the message of one, which points into the batch. */
static inline size_t batch_frame_count(const batch *batch) { return BUFFER_COUNT(&batch->cuts, batch_mark) + 1; }
Wire__Batch batch_frame(const batch *batch, size_t index);

/* The shared value that belongs behind the data of that frame's message, or NULL. */
const segment *batch_frame_value(const batch *batch, size_t index);

/* The value at the end of a checked message's data, if it is one that a batch would share; else an empty slice. */
slice batch_final_value(const Wire__Batch *message);

typedef struct batch_reader {
    Wire__Batch columns;
    const segment_list *shared; /* as in a batch. Without it, a record's shared value must not be looked at. */
    batch_mark at;
    size_t usages_read;
    int database;
    slice key;
} batch_reader;

/* The records point into the batch or message, which must not change meanwhile. */
batch_reader batch_read(const batch *batch);

/* The message must have passed batch_check. */
static inline batch_reader batch_read_message(const Wire__Batch *message) {
    return (batch_reader){.columns = *message};
}

bool batch_next(batch_reader *reader, record *record);

usage_reading batch_usage_reading(const batch_reader *reader);

/* For the next Put or Create, in a batch that has a usage reading. It does not depend on how far batch_next has got. */
key_usage batch_next_usage(batch_reader *reader);

/* What a check returns for input that is not damaged, but comes from a newer release. Callers compare its address. */
extern const char TOO_NEW[];

/* Returns NULL if every record of a received message is well-formed, or else what is wrong. */
const char *batch_check(const Wire__Batch *message, int database_count);
