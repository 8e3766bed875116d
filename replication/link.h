/* Either end of a replication connection: a transport, with the bytes that have come and those still to go. */
#pragma once

#include "common/containers/blob.h"
#include "common/net/transport.h"
#include "proto/frame.h"

typedef struct frame_link {
    transport *transport; /* NULL while closed */
    buffer input, output;
    size_t taken, written; /* of those */
    size_t frame_limit_bytes;
    size_t extra_read_bytes; /* read ahead on top of the usual amount, for an owner whose turns are long */

    bool has_news;   /* bytes have come since its owner last cleared this */
    char ended[128]; /* why no more will come, or "" */
} frame_link;

/* The link must not move afterwards. */
void link_open(frame_link *link, transport *transport, size_t frame_limit_bytes, meter *meter);

/* Moves an open link to a new owner. The old one finds that it has ended. */
void link_move(frame_link *link, frame_link *from, size_t frame_limit_bytes);

void link_close(frame_link *link);

static inline slice link_unread(const frame_link *link) { return slice_after(buffer_slice(&link->input), link->taken); }

/* The next frame if it has come whole, and else an empty slice. It stays valid until more bytes come. */
slice link_take_frame(frame_link *link);

/* The next frame, if it is over 2 MB and fills the input by itself; else NULL. The reference is the link's meter's. */
blob *link_take_large_frame(frame_link *link, memory_account *account);

bool link_has_frame(const frame_link *link);

/* Whether the next frame claims to be over the limit. */
bool link_is_overrun(const frame_link *link);

static inline bool link_has_output(const frame_link *link) { return link->output.length != 0; }

/* Writes what it can of the output. Returns whether that was all. */
bool link_flush(frame_link *link);
