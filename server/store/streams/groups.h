/* A stream's consumer groups, their consumers, and their pending entries: those that were delivered and have not been
 * acknowledged. Times are on the cluster clock.
 *
 * Groups and consumers are listed in id_trees, under a key made from the hash of their short names. So a snapshot or a
 * defragmenting pass can keep its place among them as a number. */
#pragma once

#include "server/store/streams/stream.h"

enum { STREAM_NAME_LIMIT_BYTES = 4 * KIB };

/* Each record about a pending entry names its group and its consumer, so it may use their *short names*. A name of at
 * least this length is cut to it, and ends in the SHA-256 of the whole. Any other name is its own short name. */
enum { SHORT_NAME_BYTES = 128 };

enum { UNKNOWN_COUNT = -1 };

/* The start of a group and of a consumer. The name's bytes follow the whole struct, and then a long name's short one.
 */
typedef struct named {
    stream_id key;
    uint32_t struct_bytes, name_length;
} named;

typedef struct named_item {
    stream_id key;
    named *named;
} named_item;

/* How far a group has read. */
typedef struct group_position {
    stream_id last_id;
    int64_t entries_read; /* how many entries the stream had been given up to that one, or UNKNOWN_COUNT */
} group_position;

typedef struct consumer_group {
    named named;
    group_position position;
    id_tree pending;   /* of pending_entry */
    id_tree consumers; /* of named_item */
} consumer_group;

typedef struct consumer_times {
    int64_t seen_ms;   /* of its latest attempt to read or claim */
    int64_t active_ms; /* of its latest success, or NEVER */
} consumer_times;

typedef struct consumer {
    named named;
    consumer_times times;
    id_tree pending; /* of only the IDs */
} consumer;

typedef struct pending_entry {
    stream_id id;
    consumer *consumer;
    int64_t delivered_ms, deliveries;
} pending_entry;

static inline slice name_of(const named *named) {
    return (slice){(const char *)named + named->struct_bytes, named->name_length};
}

static inline bool has_long_name(const named *named) { return named->name_length >= SHORT_NAME_BYTES; }

static inline slice short_name_of(const named *named) {
    slice name = name_of(named);
    return has_long_name(named) ? (slice){name.data + name.length, SHORT_NAME_BYTES} : name;
}

static inline size_t named_bytes(const named *named) {
    return (size_t)named->struct_bytes + named->name_length + (has_long_name(named) ? SHORT_NAME_BYTES : 0);
}

/* The group or consumer of an item. NULL for NULL. */
static inline void *named_in(const named_item *item) { return item ? item->named : NULL; }

/* These return NULL if there is none. `stream` may be NULL. */
consumer_group *stream_find_group(const stream *stream, slice name);
consumer *group_find_consumer(const stream *stream, const consumer_group *group, slice name);

/* The same in either of those trees, by a short name. */
void *find_by_short_name(const stream *stream, const id_tree *tree, slice short_name);

static inline consumer_group *stream_first_group(const stream *stream) {
    return named_in(id_tree_first(&stream->groups));
}

static inline consumer_group *stream_next_group(const stream *stream, const consumer_group *group) {
    return named_in(id_tree_after(&stream->groups, group->named.key));
}

/* Fills the empty buffer with pointers to a tree's groups or consumers, in the order of their names. */
void sort_by_name(const id_tree *tree, buffer *sorted);

static inline int64_t elapsed_ms(int64_t since_ms, int64_t now_ms) {
    return since_ms >= now_ms ? 0 : (int64_t)MIN((uint64_t)now_ms - (uint64_t)since_ms, (uint64_t)INT64_MAX);
}

/* Where a group is once it has read the entry after `position`, whose ID is `id`. `first_id` is the stream's. */
group_position group_advance(const stream *stream, stream_id first_id, group_position position, stream_id id);

/* What `entries_read` is for a group that has read up to this ID, or UNKNOWN_COUNT if deletions hide that. */
int64_t stream_count_up_to(const stream *stream, stream_id first_id, stream_id id);

/* How many entries the group has yet to read. Returns false if that is not known. */
bool group_lag(const stream *stream, const consumer_group *group, int64_t *lag);

/* The rest make changes without records or undo: for change_groups.c, or in a stream that no key holds yet. */

consumer_group *stream_add_group(stream *stream, slice name);
void stream_drop_group(stream *stream, consumer_group *group);
consumer *group_add_consumer(stream *stream, consumer_group *group, slice name);

/* `old` is the group's pending entry with that ID, or NULL. Returns the new one. */
pending_entry *group_put_pending(stream *stream, consumer_group *group, pending_entry *old, pending_entry pending);

/* The consumer must have no pending entries. */
void group_drop_consumer(stream *stream, consumer_group *group, consumer *consumer);

/* `to` must have no groups, and the same secret. */
void stream_copy_groups(const stream *from, stream *to);

void stream_free_groups(stream *stream);
