/* For a frozen value whose parts are written in the order of their IDs: the parts that were encoded ahead of their
 * turn, because they were about to change. */
#pragma once

#include "common/containers/buffer.h"
#include "server/store/streams/id_tree.h"

typedef struct kept_parts {
    id_tree tree;
    meter *meter;
    stream_id next_id, last_id; /* of the parts that are still to be written */
    bool is_done;
} kept_parts;

/* `last_id` is that of the last part, or NULL if there is none. */
kept_parts kept_parts_make(const stream_id *last_id, meter *meter);
void kept_parts_free(kept_parts *parts);

/* Before a part is added, changed or removed: where to encode it, or NULL if it is not needed or is kept already. For a
 * part that does not exist, the buffer is left empty. */
buffer *kept_parts_add(kept_parts *parts, stream_id id);

/* Moves on by one part. `live_id` is the value's first from `next_id` on, or NULL. Returns true if that part is next,
 * for the caller to encode. Else it appends the next part, which was kept, to `output`. */
bool kept_parts_step(kept_parts *parts, const stream_id *live_id, buffer *output);
