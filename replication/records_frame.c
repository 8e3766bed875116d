#include "replication/records_frame.h"

#include "proto/frame.h"

static void release_records(Wire__Batch *records) {
    if (records) records->data = (ProtobufCBinaryData){0};
    frame_release(records);
}

bool records_frame_split(records_frame *split, blob *frame, meter *meter, int database_count) {
    Wire__Batch *records = frame_unpack_records(blob_slice(frame));
    slice value = records && !batch_check(records, database_count) ? batch_final_value(records) : SLICE("");
    if (!value.length) {
        release_records(records);
        return false;
    }

    size_t value_at = (size_t)(value.data - frame->bytes), data_bytes = records->data.len - value.length;
    *split = (records_frame){records, .value.items.meter = meter, .value_at = value_at, .copy.meter = meter};
    buffer_append(&split->copy, slice_first(blob_slice(frame), value_at));
    buffer_append(&split->copy, slice_after(blob_slice(frame), value_at + value.length));
    split->bytes = buffer_slice(&split->copy);
    records->data = field_of_slice((slice){split->copy.data + value_at - data_bytes, data_bytes});

    blob_narrow(frame, value);
    segments_append(&split->value, (segment){frame, blob_slice(frame), data_bytes});
    blob_release(frame, meter);
    return true;
}

void records_frame_free(records_frame *split) {
    release_records(split->records);
    segments_clear(&split->value);
    buffer_free(&split->copy);
}
