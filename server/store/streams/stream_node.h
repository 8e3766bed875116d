/* A node holds consecutive entries of a stream in one block. Snapshots hold its bytes, so their form must not change:
 *
 *     node   the packed names of its first entry | entry | entry | ...
 *     entry  head | its milliseconds less the node's | its sequence number | body
 *
 * The numbers are varints. The head is four times the body's length, plus the flags below. The body is the packed
 * values, after the length and the bytes of the entry's own names if those are not the node's. The sequence number is
 * less the node's if their milliseconds are the same.
 *
 * Entries never move within a node: deleting one sets a flag, and trimming advances `start`. Either is undone by
 * restoring a few numbers. A node is freed with its last entry. */
#pragma once

#include "server/store/streams/fields.h"
#include "server/store/streams/stream_id.h"

/* These bound a search, whatever the options say. One large entry can still make a node larger. */
enum { NODE_LIMIT_ENTRIES = 1024, NODE_LIMIT_BYTES = 64 * KIB };

enum { ENTRY_IS_DELETED = 1, ENTRY_HAS_NAMES = 2, ENTRY_FLAG_BITS = 2 };

typedef struct stream_node {
    stream_id last;       /* of the latest entry to be added, which may be deleted */
    uint32_t block_bytes; /* with this header */
    uint32_t names_bytes;
    uint32_t start, end;   /* the entries' offsets in `bytes` */
    uint32_t hint;         /* of the entry that the latest search found; the next usually goes on from there */
    uint16_t count, added; /* of the entries: those that are left, and all that it has had */
    char bytes[];
} stream_node;

/* A node as its stream lists it. `base` is the ID of the first entry that it had. */
typedef struct node_item {
    stream_id base;
    stream_node *node;
} node_item;

typedef struct stream_entry {
    stream_id id;
    packed_fields fields;
} stream_entry;

static inline slice node_names(const stream_node *node) { return (slice){node->bytes, node->names_bytes}; }

static inline slice node_entries_from(const stream_node *node, size_t offset) {
    return (slice){node->bytes + offset, node->end - offset};
}

static inline bool entry_at_is_deleted(const char *at) { return *at & ENTRY_IS_DELETED; }

/* Takes an entry off `rest`, and leaves its body in `entry->fields.values`. Returns false if it is cut short. */
static inline bool node_take_id(slice *rest, stream_id base, stream_entry *entry) {
    uint64_t head = 0, ms = 0, sequence = 0;
    bool is_whole = varint_take(rest, &head) && varint_take(rest, &ms) && varint_take(rest, &sequence);
    entry->id = stream_id_of(stream_id_ms(base) + ms, ms ? sequence : stream_id_sequence(base) + sequence);
    return bytes_take(rest, head >> ENTRY_FLAG_BITS, &entry->fields.values) && is_whole;
}

/* The same, with its fields. `rest` must not be empty. */
static inline bool node_take_entry(slice *rest, stream_id base, slice names, stream_entry *entry) {
    bool has_names = *rest->data & ENTRY_HAS_NAMES;
    entry->fields.names = names;
    uint64_t length;
    return node_take_id(rest, base, entry) &&
           (!has_names || (varint_take(&entry->fields.values, &length) &&
                           bytes_take(&entry->fields.values, length, &entry->fields.names)));
}

/* The offset of the first entry that is not deleted and has this ID or a greater one, or else the node's end. */
size_t stream_node_seek(const node_item *item, stream_id id);

/* When a node is full: the options stream-node-max-entries and stream-node-max-bytes, in which 0 is no limit. */
typedef struct node_limits {
    int64_t entries, bytes;
} node_limits;

/* Adds an entry at the end, and returns false instead if the node is full. The node may move. */
bool stream_node_append(node_item *item, const stream_entry *entry, node_limits limits, meter *meter);

/* What an entry takes with its share of a node, erring high. `first_ms` is that of the stream's first ID. */
size_t stream_entry_footprint(const stream_entry *entry, uint64_t first_ms, bool has_names, node_limits limits);

/* Makes a node of one entry. `previous`, unless it is NULL, is the full node before it: that gives up its spare room,
 * and the new one starts with the same size. */
stream_node *stream_node_create(const stream_entry *entry, node_item *previous, meter *meter);

/* Makes a node from the names and entries of another, which are not trusted. It leaves out the entries after
 * `last_id`, and sets `*loaded` to NULL if none is left. Returns false if they are malformed. */
bool stream_node_load(stream_id base, slice names, slice entries, stream_id last_id, meter *meter,
                      stream_node **loaded);

/* Leaves about so many bytes for further entries. The node may move. */
void stream_node_set_room(node_item *item, size_t room_bytes, meter *meter);

stream_node *stream_node_copy(const stream_node *node, meter *meter);

static inline void stream_node_free(stream_node *node, meter *meter) { memory_free(meter, node, node->block_bytes); }
