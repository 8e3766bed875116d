/* A list of references to parts of blobs, each with its position in a larger run of bytes: a reply, a request, a batch
 * of records or the backlog. Positions never decrease along the list. Zeroed, with a meter, it is ready for use. */
#pragma once

#include "common/containers/blob.h"

typedef struct segment {
    blob *blob;
    slice bytes; /* in the blob */
    uint64_t position;
} segment;

typedef struct segment_list {
    buffer items; /* its meter is the holder of the references */
    size_t first; /* the items before this one have been dropped */
    size_t bytes; /* of all segments */
} segment_list;

static inline size_t segments_count(const segment_list *list) {
    return BUFFER_COUNT(&list->items, segment) - list->first;
}

static inline segment *segments_at(const segment_list *list, size_t index) {
    return BUFFER_ITEMS(&list->items, segment) + list->first + index;
}

/* Takes a reference of its own. */
void segments_append(segment_list *list, segment added);

/* How many segments have a position up to this one. */
size_t segments_count_up_to(const segment_list *list, uint64_t position);

/* Drops so many bytes from the start. A segment that loses a part has its position raised by as much. */
void segments_drop_bytes(segment_list *list, size_t bytes);

/* Keeps only so many segments. With none it holds no memory. */
void segments_truncate(segment_list *list, size_t count);

static inline void segments_clear(segment_list *list) {
    if (list->items.data) segments_truncate(list, 0);
}

/* The blob of the segment that has exactly these bytes, or NULL. The search starts at `*hint`, and leaves the index of
 * the result there, so looking up each segment in order takes one pass. */
blob *segments_find_blob(const segment_list *list, slice bytes, size_t *hint);

/* The list's share of the memory that no key holds: each blob is divided among its references. */
size_t segments_buffer_bytes(const segment_list *list);

/* Appends a `segment` to `parts` for each piece of the bytes, with the list's segments at their positions among them.
 * None is empty, and those that lie in the bytes have no blob. It changes no blob, so any thread may call it. */
void segments_interleave(const segment_list *list, slice bytes, buffer *parts);
