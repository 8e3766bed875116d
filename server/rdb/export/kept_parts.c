#include "server/rdb/export/kept_parts.h"

#include "server/rdb/export/frozen_value.h"

typedef struct kept_part {
    stream_id id;
    buffer encoded;
} kept_part;

kept_parts kept_parts_make(const stream_id *last_id, meter *meter) {
    return (kept_parts){
        {.item_bytes = sizeof(kept_part)}, meter, .last_id = last_id ? *last_id : 0, .is_done = !last_id};
}

static void free_part(void *item, meter *meter) {
    (void)meter;
    buffer_free(&((kept_part *)item)->encoded);
}

void kept_parts_free(kept_parts *parts) { id_tree_clear(&parts->tree, free_part, parts->meter); }

buffer *kept_parts_add(kept_parts *parts, stream_id id) {
    if (parts->is_done || id < parts->next_id || id > parts->last_id || id_tree_find(&parts->tree, id)) return NULL;
    kept_part *added = id_tree_insert(&parts->tree, id, parts->meter);
    added->encoded = (buffer){.meter = parts->meter};
    return &added->encoded;
}

bool kept_parts_step(kept_parts *parts, const stream_id *live_id, buffer *output) {
    kept_part *kept = id_tree_first(&parts->tree);
    bool is_live = live_id && (!kept || *live_id < kept->id);
    stream_id id = is_live ? *live_id : kept->id;
    parts->next_id = id + 1;
    parts->is_done = id == parts->last_id;
    if (is_live) return true;
    frozen_value_hand_over(&kept->encoded, output);
    id_tree_remove(&parts->tree, id, parts->meter);
    return false;
}
