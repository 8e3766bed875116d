#include "replication/held_frames.h"

#include "proto/frame.h"

typedef struct held_split {
    size_t position; /* in the plain frames */
    records_frame frame;
} held_split;

void held_frames_add(held_frames *held, records_frame *frame) {
    held->bytes += records_frame_bytes(frame);
    if (!frame->value.bytes) {
        buffer_append(&held->plain, frame->bytes);
        return;
    }
    *BUFFER_PUSH(&held->split, held_split) = (held_split){held->plain.length, *frame};
    *frame = (records_frame){0};
}

void held_frames_apply(held_frames *held, void (*apply)(void *context, const records_frame *frame), void *context) {
    if (!held->bytes) return;
    const held_split *splits = BUFFER_ITEMS(&held->split, held_split);
    for (size_t position = 0, next = 0;;) {
        for (; next < BUFFER_COUNT(&held->split, held_split) && splits[next].position == position; next++)
            apply(context, &splits[next].frame);
        slice rest = slice_after(buffer_slice(&held->plain), position);
        if (!rest.length) break;
        slice bytes = slice_first(rest, frame_bytes(rest));
        Wire__Down *message = frame_unpack(&wire__down__descriptor, bytes);
        apply(context, &(records_frame){message->records, bytes});
        frame_release(message);
        position += bytes.length;
    }
    held_frames_clear(held);
}

void held_frames_clear(held_frames *held) {
    for (size_t i = 0; i < BUFFER_COUNT(&held->split, held_split); i++)
        records_frame_free(&BUFFER_ITEMS(&held->split, held_split)[i].frame);
    buffer_free(&held->plain);
    buffer_free(&held->split);
    held->bytes = 0;
}
