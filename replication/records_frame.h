/* A frame of records that a replica has received.
 *
 * If it ends in a large value, the memory that the frame was read into is cut down to that value, and the few other
 * bytes are copied out. The key and the replica's own backlog then share the value, so it exists only once. */
#pragma once

#include "proto/batch.h"

typedef struct records_frame {
    Wire__Batch *records; /* without the value in its data */
    slice bytes;          /* of the whole frame, without the value */

    /* Only in a frame that has been split. */
    segment_list value; /* one segment, at its place in the data */
    size_t value_at;    /* its place in `bytes` */
    buffer copy;        /* holds `bytes` */
} records_frame;

/* Splits a frame of well-formed records that ends in a large value, and takes over the only reference to the blob,
 * which is the meter's. For any other frame it returns false and changes nothing. */
bool records_frame_split(records_frame *split, blob *frame, meter *meter, int database_count);

/* For one that has been split. */
void records_frame_free(records_frame *split);

static inline size_t records_frame_bytes(const records_frame *frame) {
    return frame->bytes.length + frame->value.bytes;
}

static inline batch_reader records_frame_read(const records_frame *frame) {
    return (batch_reader){*frame->records, frame->value.bytes ? &frame->value : NULL};
}
