/* Reading a stream's entries. groups.h has its consumer groups, and change_stream.h the changes.
 *
 * A stream is always a large value. Its entries lie in nodes, which an id_tree lists. What the functions here return is
 * valid until an entry is added or removed. */
#pragma once

#include "server/store/entry.h"
#include "server/store/streams/id_tree.h"
#include "server/store/streams/stream_node.h"
#include "server/store/table.h"

/* What a stream remembers of entries that may be gone. XSETID sets these. */
typedef struct stream_counters {
    stream_id last_id; /* no entry has a greater one, and the next entry must */
    stream_id greatest_deleted_id;
    int64_t added;
} stream_counters;

/* What trims with ACKED have learnt, so that each need not look at all pending entries again: every entry before `end`
 * is pending in some group, except perhaps for those in `gap`. It is no part of the data, and an `end` of 0 is always
 * right. */
typedef struct pending_span {
    stream_id end;
    id_range gap;
} pending_span;

/* For an ID whose entry may no longer be pending. */
static inline void pending_span_exclude(pending_span *span, stream_id id) {
    if (id >= span->end) return;
    id_range gap = span->gap;
    span->gap = gap.first > gap.last ? (id_range){id, id} : (id_range){MIN(gap.first, id), MAX(gap.last, id)};
}

typedef struct stream {
    large_value base;
    const hash_secret *secret;
    size_t length;
    stream_counters counters;
    id_tree nodes;  /* of node_item */
    id_tree groups; /* see groups.h */
    pending_span pending_span;
} stream;

/* NULL for NULL. */
static inline stream *stream_of(const entry *entry) { return entry ? (stream *)entry_large(entry) : NULL; }

/* These make and change a stream without records or undo. It is counted by no meter but its own until a key holds it.
 */
stream *stream_create(const hash_secret *secret);
void stream_insert_node(stream *stream, stream_id base, stream_node *node);

/* An iterator over the entries in a range. */
typedef struct stream_walker {
    const stream *stream;
    id_range range;
    bool is_backwards;
    bool has_only_last;    /* `offsets` has just the node's last entry, and the rest are yet to be noted */
    const node_item *item; /* NULL at the end */
    size_t position;       /* the next entry's offset; backwards, how many of `offsets` are left */
    uint32_t offsets[NODE_LIMIT_ENTRIES];
} stream_walker;

void stream_walk(stream_walker *walker, const stream *stream, id_range range, bool is_backwards);
bool stream_next(stream_walker *walker, stream_entry *entry);

/* These return false if the range has no entry. */
bool stream_first_in(const stream *stream, id_range range, stream_entry *entry);
bool stream_last_in(const stream *stream, id_range range, stream_entry *entry);

static inline bool stream_find(const stream *stream, stream_id id, stream_entry *entry) {
    return stream_first_in(stream, (id_range){id, id}, entry);
}

/* The IDs of the first and the last entry, or 0 in an empty stream. */
stream_id stream_first_id(const stream *stream);
stream_id stream_last_id(const stream *stream);

/* Which of the oldest entries a trim removes. */
typedef struct trim_rule {
    size_t kept_length; /* it leaves at least this many, */
    stream_id last_id;  /* and all after this ID */
    size_t limit;       /* the most that it removes */
    bool is_whole_nodes;
} trim_rule;

/* Returns how many entries the rule removes. If any, `*through` is an ID that they do not exceed and the others do. */
size_t stream_measure_trim(const stream *stream, trim_rule rule, stream_id *through);
