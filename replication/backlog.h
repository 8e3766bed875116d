/* The latest bytes of the stream, which all links share: a link is only an offset in it. */
#pragma once

#include "common/containers/segments.h"
#include "proto/frame.h"

typedef struct backlog {
    uint64_t start, end; /* the offsets that it holds */
    buffer blocks; /* char *: the first is the one that holds `start`. NULL where a shared value covers all of one. */
    size_t block_count;  /* without the NULL ones */
    segment_list shared; /* large values that are not copied into the blocks, by their offsets */
} backlog;

static inline backlog backlog_make(meter *meter) {
    return (backlog){.blocks.meter = meter, .shared.items.meter = meter};
}

/* Frees it all. It goes on from this offset. */
void backlog_restart(backlog *backlog, uint64_t offset);

/* The memory that its blocks take. */
size_t backlog_held_bytes(const backlog *backlog);

void backlog_append(backlog *backlog, slice bytes);
void backlog_append_shared(backlog *backlog, const segment *value);

/* Appends the frame of these records. `value` is what batch_frame_value gave for them. */
void backlog_append_records(backlog *backlog, Wire__Batch records, const segment *value);

/* As many of the bytes from one offset up to the other as lie together. Its blob is NULL if they lie in a block. */
segment backlog_read(const backlog *backlog, uint64_t from, uint64_t to);

/* The end of the shared value that the offset lies inside of; or else the offset. No link can resume inside a frame. */
uint64_t backlog_skip_shared(const backlog *backlog, uint64_t offset);

void backlog_forget_before(backlog *backlog, uint64_t offset);
