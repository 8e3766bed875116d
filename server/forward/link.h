/* Either end of a forwarding link: a connection from a replica to its primary that carries many channels.
 *
 * It is a connection of its own, beside the replication link. So no request or reply ever delays an acknowledgement or
 * a heartbeat, and it outlasts the votes of a switch, after which it still tells which requests have run.
 *
 * Each frame is one `Forwarded` message, a batch of items. An item belongs to a channel, which is one client. */
#pragma once

#include "replication/link.h"

/* The numbers are on the wire: add at the end. */
typedef enum item_kind {
    ITEM_DATA, /* a piece of the channel's requests or replies, in RESP */

    /* From the replica. */
    ITEM_OPEN,
    ITEM_CALLER,  /* a Caller message, for the requests that follow. All earlier ones have been answered. */
    ITEM_STOP,    /* the client is slow to read, so no more replies are wanted */
    ITEM_GO,      /* they are wanted again */
    ITEM_UNBLOCK, /* CLIENT UNBLOCK, with the error if it asks for one */
    ITEM_RECALL,  /* run nothing more, and end with ITEM_RETURNED */
    ITEM_END,     /* the client has gone, or with any bytes, it only sends no more */

    /* From the primary. Either is a channel's last, and frees its number. */
    ITEM_RETURNED, /* the requests that have no reply have not run */
    ITEM_CLOSED,   /* they may have */
    ITEM_KINDS,
} item_kind;

typedef struct item {
    item_kind kind;
    uint32_t channel;
    slice bytes;
} item;

enum {
    CHANNEL_LIMIT = 65536,   /* on one link */
    HOP_LIMIT = 16,          /* replicas that pass a request on; a ring of them would do so for ever */
    PIECE_BYTES = 64 * KIB,  /* a channel sends this much before the others have their turn */
    FRAME_BYTES = 256 * KIB, /* a frame takes no more pieces */
    LINK_SILENCE_MS = 1000,  /* four heartbeats */
};

typedef struct forward_link {
    frame_link frames;
    int64_t heard_ms, sent_ms;
    buffer kinds, channels, lengths, data; /* the columns of the next frame */
} forward_link;

/* The link must not move afterwards. */
void forward_link_open(forward_link *link, transport *transport, meter *meter, int64_t now_ms);
void forward_link_close(forward_link *link);

/* Notes whether bytes have come, and returns for how long none have. */
int64_t forward_link_listen(forward_link *link, int64_t now_ms);

/* The next message, for frame_release. NULL if none has come whole, or if it is malformed, which sets `*problem`. */
Wire__Forwarded *forward_link_take(forward_link *link, const char **problem);

/* Takes the item at `index` off `data`, which starts as the data of the message. */
static inline item forwarded_item(const Wire__Forwarded *message, size_t index, slice *data) {
    item taken = {message->kinds.data[index], message->channels[index], slice_first(*data, message->lengths[index])};
    *data = slice_after(*data, taken.bytes.length);
    return taken;
}

void forward_link_add(forward_link *link, item item);

static inline bool forward_link_has_room(const forward_link *link) {
    return link->data.length < FRAME_BYTES && !link_has_output(&link->frames);
}

/* When the link has to send a frame even if it has nothing to say. */
int64_t forward_link_heartbeat_ms(const forward_link *link);

/* Whether a frame should be sent now, and can be. It first writes what is left of the last one. */
bool forward_link_is_due(forward_link *link, bool has_news, int64_t now_ms);

/* Sends the items that have been added, with the other fields of this message. */
void forward_link_send(forward_link *link, Wire__Forwarded *message, int64_t now_ms);
