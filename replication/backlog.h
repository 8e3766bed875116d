/* The latest bytes of the stream, which all links share: a link is only an offset in it. */
#pragma once

#include "proto/frame.h"

typedef struct backlog {
    uint64_t start, end; /* the offsets that it holds */
    buffer blocks;       /* char *: the first is the one that holds `start` */
} backlog;

static inline backlog backlog_make(meter *meter) { return (backlog){.blocks.meter = meter}; }

/* Frees it all. It goes on from this offset. */
void backlog_restart(backlog *backlog, uint64_t offset);

/* The memory that it takes. */
size_t backlog_held_bytes(const backlog *backlog);

void backlog_append(backlog *backlog, slice bytes);
void backlog_append_frame(backlog *backlog, const ProtobufCMessage *message);

/* As many of the bytes from one offset up to the other as lie together. */
slice backlog_read(const backlog *backlog, uint64_t from, uint64_t to);

void backlog_forget_before(backlog *backlog, uint64_t offset);
