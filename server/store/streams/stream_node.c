#include "server/store/streams/stream_node.h"

#include "common/containers/short_copy.h"

size_t stream_node_seek(const node_item *item, stream_id id) {
    stream_node *node = item->node;
    if (id > node->last) return node->end;
    stream_entry each;
    slice rest = node_entries_from(node, node->hint);
    bool may_skip = node->hint > node->start && node_take_id(&rest, item->base, &each) && each.id <= id;
    for (rest = node_entries_from(node, may_skip ? node->hint : node->start); rest.length;) {
        const char *at = rest.data;
        node_take_id(&rest, item->base, &each);
        if (each.id < id || entry_at_is_deleted(at)) continue;
        size_t offset = (size_t)(at - node->bytes);
        if (offset != node->start) node->hint = (uint32_t)offset;
        return offset;
    }
    return node->end;
}

/* An entry as a node will hold it: three numbers, its own names if it needs them, and its values. */
typedef struct encoded_entry {
    uint64_t head, ms, sequence;
    size_t bytes;
} encoded_entry;

static inline size_t varint_bytes(uint64_t number) {
    return number < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(number)) / 7;
}

static inline encoded_entry encode(const stream_entry *entry, stream_id base, bool has_names) {
    size_t names_bytes = entry->fields.names.length;
    size_t body_bytes = (has_names ? varint_bytes(names_bytes) + names_bytes : 0) + entry->fields.values.length;
    uint64_t head = body_bytes << ENTRY_FLAG_BITS | (has_names ? ENTRY_HAS_NAMES : 0);
    uint64_t ms = stream_id_ms(entry->id) - stream_id_ms(base);
    uint64_t sequence = stream_id_sequence(entry->id) - (ms ? 0 : stream_id_sequence(base));
    return (encoded_entry){head, ms, sequence,
                           varint_bytes(head) + varint_bytes(ms) + varint_bytes(sequence) + body_bytes};
}

static inline void put_entry(stream_node *node, encoded_entry encoded, const stream_entry *entry) {
    char *end = varint_put(varint_put(varint_put(node->bytes + node->end, encoded.head), encoded.ms), encoded.sequence);
    if (encoded.head & ENTRY_HAS_NAMES)
        end = slice_copy(varint_put(end, entry->fields.names.length), entry->fields.names);
    slice_copy_short(end, entry->fields.values);
    node->end += (uint32_t)encoded.bytes;
    node->last = entry->id;
    node->count++;
    node->added++;
}

static size_t used_bytes(const stream_node *node) { return sizeof *node + node->end; }

static void resize(node_item *item, size_t bytes, meter *meter) {
    bytes = memory_block_bytes(bytes);
    item->node = memory_resize(meter, item->node, item->node->block_bytes, bytes);
    item->node->block_bytes = (uint32_t)bytes;
}

static size_t limit_of(int64_t option, size_t most) { return option ? MIN((size_t)option, most) : most; }

bool stream_node_append(node_item *item, const stream_entry *entry, node_limits limits, meter *meter) {
    encoded_entry encoded = encode(entry, item->base, !slice_equals(entry->fields.names, node_names(item->node)));
    size_t bytes = used_bytes(item->node) + encoded.bytes;
    if (item->node->added >= limit_of(limits.entries, NODE_LIMIT_ENTRIES) ||
        bytes > limit_of(limits.bytes, NODE_LIMIT_BYTES))
        return false;
    if (bytes > item->node->block_bytes) resize(item, bytes, meter);
    put_entry(item->node, encoded, entry);
    return true;
}

/* Nodes are at least half full on average, and the allocator rounds a block up by at most a quarter. */
size_t stream_entry_footprint(const stream_entry *entry, uint64_t first_ms, bool has_names, node_limits limits) {
    encoded_entry encoded = encode(entry, stream_id_of(first_ms, 0), has_names);
    size_t node_bytes = sizeof(stream_node) + 2 * sizeof(node_item) + entry->fields.names.length;
    size_t limit_bytes = limit_of(limits.bytes, NODE_LIMIT_BYTES);
    size_t fitting = (limit_bytes - MIN(limit_bytes, node_bytes)) / 2 / encoded.bytes;
    size_t sharing = MAX(1, MIN(fitting, limit_of(limits.entries, NODE_LIMIT_ENTRIES)));
    return (encoded.bytes + node_bytes / sharing) * 5 / 4 + 2;
}

static stream_node *allocate(slice names, size_t bytes, meter *meter) {
    bytes = memory_block_bytes(bytes);
    stream_node *node = memory_allocate(meter, bytes);
    uint32_t start = (uint32_t)names.length;
    *node = (stream_node){.block_bytes = (uint32_t)bytes, .names_bytes = start, .start = start, .end = start};
    slice_copy(node->bytes, names);
    return node;
}

stream_node *stream_node_create(const stream_entry *entry, node_item *previous, meter *meter) {
    encoded_entry encoded = encode(entry, entry->id, false);
    size_t bytes = sizeof(stream_node) + entry->fields.names.length + encoded.bytes;
    if (previous) resize(previous, used_bytes(previous->node), meter);
    if (previous && previous->node->added > 1) bytes = MAX(bytes, previous->node->block_bytes);
    stream_node *node = allocate(entry->fields.names, bytes, meter);
    put_entry(node, encoded, entry);
    return node;
}

void stream_node_set_room(node_item *item, size_t room_bytes, meter *meter) {
    resize(item, used_bytes(item->node) + room_bytes, meter);
}

stream_node *stream_node_copy(const stream_node *node, meter *meter) {
    size_t bytes = memory_block_bytes(used_bytes(node));
    stream_node *copy = memcpy(memory_allocate(meter, bytes), node, used_bytes(node));
    copy->block_bytes = (uint32_t)bytes;
    return copy;
}

bool stream_node_load(stream_id base, slice names, slice entries, stream_id last_id, meter *meter,
                      stream_node **loaded) {
    size_t count = 0, added = 0, kept_bytes = 0, kept_added = 0;
    stream_id last = base;
    *loaded = NULL;
    for (slice rest = entries; rest.length;) {
        bool is_deleted = entry_at_is_deleted(rest.data);
        stream_entry each;
        if (!node_take_entry(&rest, base, names, &each) || ++added > NODE_LIMIT_ENTRIES) return false;
        if (is_deleted) continue;
        if (each.id < base || (count && each.id <= last) || !fields_are_valid(each.fields)) return false;
        if (each.id > last_id) break;
        last = each.id;
        count++;
        kept_bytes = entries.length - rest.length;
        kept_added = added;
    }
    if (!count) return true;
    stream_node *node = *loaded = allocate(names, sizeof(stream_node) + names.length + kept_bytes, meter);
    slice_copy(node->bytes + node->start, slice_first(entries, kept_bytes));
    node->end += (uint32_t)kept_bytes;
    node->last = last;
    node->count = (uint16_t)count;
    node->added = (uint16_t)kept_added;
    return true;
}
