/* A list of references to parts of blobs, each with its position in a larger run of bytes: a reply, a request, a batch
 * of records or the backlog. Positions never decrease along the list. A zeroed list with a meter is ready for use. */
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

/* Appends a segment, and takes a reference to its blob. */
void segments_append(segment_list *list, segment added);

/* How many segments have a position of at most `position`. */
size_t segments_count_up_to(const segment_list *list, uint64_t position);

/* Drops `bytes` from the start of the list. A segment that loses a part has its position raised by as much. */
void segments_drop_bytes(segment_list *list, size_t bytes);

/* Keeps only the first `count` segments. An empty list holds no memory. */
void segments_truncate(segment_list *list, size_t count);

static inline void segments_clear(segment_list *list) {
    if (list->items.data) segments_truncate(list, 0);
}

/* The blob of the segment that has exactly these bytes, or NULL. The search starts at `*hint`, and leaves the index of
 * the result there, so looking up each segment in order takes one pass. */
blob *segments_find_blob(const segment_list *list, slice bytes, size_t *hint);

/* The list's share of the memory that no key holds: each blob is divided among its references. */
size_t segments_buffer_bytes(const segment_list *list);

/* Merges `bytes` with the list's segments, each at its position, and appends the pieces in order to `parts`, an array
 * of `segment`. No piece is empty, and the pieces of `bytes` have no blob. It changes no blob, so any thread may call
 * it. */
void segments_interleave(const segment_list *list, slice bytes, buffer *parts);
