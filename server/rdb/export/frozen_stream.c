/* A frozen stream. Its parts are its nodes, and frozen_groups.h has the rest. */
#include "server/rdb/export/frozen_groups.h"
#include "server/rdb/export/frozen_value.h"
#include "server/rdb/export/kept_parts.h"

typedef struct frozen_stream {
    frozen_value base;
    kept_parts nodes;
    buffer counters, scratch;
    frozen_groups groups;
} frozen_stream;

static void begin(frozen_value *value, const rdb_style *style) {
    frozen_stream *frozen = (frozen_stream *)value;
    const stream *stream = stream_of(value->entry);
    meter *meter = frozen->counters.meter = frozen->scratch.meter = value->output->meter;
    frozen->nodes = kept_parts_make(id_tree_last(&stream->nodes), meter);
    stream_write_head(value->output, value->entry, style);
    stream_write_counters(&frozen->counters, stream);
    frozen_groups_begin(&frozen->groups, stream, style->now, meter);
}

static void before(frozen_value *value, const coming_change *change) {
    frozen_stream *frozen = (frozen_stream *)value;
    frozen_groups_before(&frozen->groups, change);
    if (change->kind != CHANGE_STREAM_NODE) return;
    const stream *stream = stream_of(value->entry);
    buffer *kept = kept_parts_add(&frozen->nodes, change->id);
    const node_item *item = kept ? id_tree_find(&stream->nodes, change->id) : NULL;
    if (item) stream_write_node(kept, stream, item, &frozen->scratch);
}

static bool write_more(frozen_value *value) {
    frozen_stream *frozen = (frozen_stream *)value;
    if (frozen->nodes.is_done) {
        frozen_value_hand_over(&frozen->counters, value->output);
        return frozen_groups_write_more(&frozen->groups, value->output);
    }
    const stream *stream = stream_of(value->entry);
    const node_item *live = id_tree_at_or_after(&stream->nodes, frozen->nodes.next_id);
    if (kept_parts_step(&frozen->nodes, live ? &live->base : NULL, value->output))
        stream_write_node(value->output, stream, live, &frozen->scratch);
    return true;
}

static void end(frozen_value *value) {
    frozen_stream *frozen = (frozen_stream *)value;
    kept_parts_free(&frozen->nodes);
    frozen_groups_end(&frozen->groups);
    buffer_free(&frozen->counters);
    buffer_free(&frozen->scratch);
}

const frozen_operations frozen_stream_operations = {sizeof(frozen_stream), begin, before, write_more, end};
