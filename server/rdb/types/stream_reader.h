/* Reads a stream in the RDB format: see stream_format.h. A part is an entry, the counters, a group, a consumer or a
 * pending entry, or nothing where the reader only takes notes.
 *
 * Of the reader's buffers, `name` holds the last entry's names or the group's name, and `scratch` the listpack or the
 * consumer's name. `notes` holds the node's names and the entry, packed; and later the group's pending entries, until
 * their consumers come. */
#pragma once

#include "server/rdb/pack.h"
#include "server/rdb/types/stream_format.h"

typedef enum part_kind { NOTHING, AN_ENTRY, COUNTERS, A_GROUP, A_CONSUMER, A_PENDING_ENTRY } part_kind;

typedef struct noted_pending {
    stream_id id;
    int64_t delivered_unix_ms, deliveries;
    bool has_consumer;
} noted_pending;

typedef struct reading {
    /* Reads on. It sets `part`, and may name another function for what follows; NULL is the end. */
    void (*step)(rdb_value *value, struct reading *state);
    uint64_t nodes_left, entries_left, groups_left, consumers_left, items_left;
    uint64_t length, pending_with_consumer;
    size_t next_pending; /* the index of the one that the consumer most likely has next */
    rdb_pack pack;
    stream_id base;
    size_t name_count, names_bytes; /* the node's */
    bool has_node_names;            /* the last entry is of this node, and has those */
    uint64_t first_ms;
    uint64_t mixed_until; /* a length: up to it, an entry may land in a node of the store that has other names */

    part_kind part;
    stream_entry entry;
    stream_counters counters;
    slice group, consumer;
    group_position position;
    int64_t seen_unix_ms, active_unix_ms;
    const noted_pending *pending;
} reading;

/* `read_part` of the rdb_codec, whose state is a `reading`. */
bool stream_read_part(rdb_value *value);
