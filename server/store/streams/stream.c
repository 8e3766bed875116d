#include "server/store/streams/stream.h"

#include "server/store/streams/groups.h"

stream *stream_create(const hash_secret *secret) {
    stream *empty = memory_allocate(NULL, sizeof *empty);
    *empty = (stream){{{memory_footprint(sizeof *empty)}, TYPE_STREAM},
                      secret,
                      .nodes.item_bytes = sizeof(node_item),
                      .groups.item_bytes = sizeof(named_item)};
    return empty;
}

void stream_insert_node(stream *stream, stream_id base, stream_node *node) {
    ((node_item *)id_tree_insert(&stream->nodes, base, &stream->base.meter))->node = node;
    stream->length += node->count;
    stream->pending_span.end = MIN(stream->pending_span.end, base);
}

/* Entries can be read only forwards, so to go backwards it first notes where those in the range start. */
static void enter_node(stream_walker *walker, const node_item *item) {
    walker->item = item;
    if (!item) return;
    const stream_node *node = item->node;
    walker->position = walker->range.first > item->base ? stream_node_seek(item, walker->range.first) : node->start;
    if (!walker->is_backwards) return;
    slice rest = node_entries_from(node, walker->position);
    for (walker->position = 0; rest.length;) {
        const char *at = rest.data;
        stream_entry each;
        node_take_id(&rest, item->base, &each);
        if (entry_at_is_deleted(at)) continue;
        if (each.id > walker->range.last) break;
        walker->offsets[walker->position++] = (uint32_t)(at - node->bytes);
    }
}

/* The newest entry is often all that is wanted, and the node's hint usually finds it at once. */
static bool enter_at_last(stream_walker *walker, const node_item *item) {
    stream_id last = item->node->last;
    if (last < walker->range.first || last > walker->range.last) return false;
    size_t offset = stream_node_seek(item, last);
    if (offset == item->node->end) return false;
    walker->item = item;
    walker->offsets[0] = (uint32_t)offset;
    walker->position = 1;
    walker->range.last = last - 1;
    return true;
}

void stream_walk(stream_walker *walker, const stream *stream, id_range range, bool is_backwards) {
    walker->stream = stream;
    walker->range = range;
    walker->is_backwards = is_backwards;
    const node_item *item = id_tree_at_or_before(&stream->nodes, is_backwards ? range.last : range.first);
    walker->has_only_last = is_backwards && item && enter_at_last(walker, item);
    if (!walker->has_only_last) enter_node(walker, item || is_backwards ? item : id_tree_first(&stream->nodes));
}

static bool next_backwards(stream_walker *walker, stream_entry *entry) {
    if (walker->has_only_last && !walker->position) {
        walker->has_only_last = false;
        enter_node(walker, walker->item);
    }
    while (walker->item && !walker->position) {
        stream_id base = walker->item->base;
        enter_node(walker, base > walker->range.first ? id_tree_before(&walker->stream->nodes, base) : NULL);
    }
    if (!walker->item) return false;
    slice rest = node_entries_from(walker->item->node, walker->offsets[--walker->position]);
    return node_take_entry(&rest, walker->item->base, node_names(walker->item->node), entry);
}

bool stream_next(stream_walker *walker, stream_entry *entry) {
    if (walker->is_backwards) return next_backwards(walker, entry);
    for (const node_item *item; (item = walker->item);) {
        const stream_node *node = item->node;
        if (walker->position == node->end) {
            enter_node(walker, id_tree_after(&walker->stream->nodes, item->base));
            continue;
        }
        slice rest = node_entries_from(node, walker->position);
        bool is_deleted = entry_at_is_deleted(rest.data);
        node_take_entry(&rest, item->base, node_names(node), entry);
        walker->position = node->end - rest.length;
        if (!is_deleted) return entry->id <= walker->range.last;
    }
    return false;
}

bool stream_first_in(const stream *stream, id_range range, stream_entry *entry) {
    stream_walker walker;
    stream_walk(&walker, stream, range, false);
    return stream_next(&walker, entry);
}

bool stream_last_in(const stream *stream, id_range range, stream_entry *entry) {
    stream_walker walker;
    stream_walk(&walker, stream, range, true);
    return stream_next(&walker, entry);
}

stream_id stream_first_id(const stream *stream) {
    stream_entry first;
    return stream_first_in(stream, ALL_IDS, &first) ? first.id : 0;
}

stream_id stream_last_id(const stream *stream) {
    stream_entry last;
    return stream_last_in(stream, ALL_IDS, &last) ? last.id : 0;
}

size_t stream_measure_trim(const stream *stream, trim_rule rule, stream_id *through) {
    size_t most = MIN(stream->length - MIN(stream->length, rule.kept_length), rule.limit), count = 0;
    const node_item *item = most ? id_tree_first(&stream->nodes) : NULL;
    while (item && count + item->node->count <= most) {
        /* After XSETID, the last entry of a node can be a deleted one with an ID beyond the next node's. */
        const node_item *next = id_tree_after(&stream->nodes, item->base);
        stream_id last = next ? MIN(item->node->last, next->base - 1) : item->node->last;
        if (last > rule.last_id) break;
        count += item->node->count;
        *through = last;
        item = next;
    }
    if (!item || rule.is_whole_nodes) return count;
    for (slice rest = node_entries_from(item->node, item->node->start); rest.length && count < most;) {
        bool is_deleted = entry_at_is_deleted(rest.data);
        stream_entry each;
        node_take_id(&rest, item->base, &each);
        if (is_deleted) continue;
        if (each.id > rule.last_id) break;
        *through = each.id;
        count++;
    }
    return count;
}
