/* The frames of a group of records that is not yet whole. A replica applies them only together with the last. */
#pragma once

#include "replication/records_frame.h"

typedef struct held_frames {
    buffer plain; /* the frames, one behind the other */
    buffer split; /* those that have been split, each with its place among the others */
    size_t bytes; /* of all */
} held_frames;

static inline held_frames held_frames_make(meter *meter) {
    return (held_frames){.plain.meter = meter, .split.meter = meter};
}

/* Copies a plain frame. One that has been split is taken over, and left zeroed. */
void held_frames_add(held_frames *held, records_frame *frame);

/* Calls `apply` with each frame in order, and lets go of them all. */
void held_frames_apply(held_frames *held, void (*apply)(void *context, const records_frame *frame), void *context);

void held_frames_clear(held_frames *held);
