/* The change layer for streams: see server/store/change.h. The key must hold a stream, which store_create_value makes.
 *
 * As in Redis, only a change to the entries fails a WATCH or invalidates a tracked key. The others reach observers only
 * if they have a keyspace event. */
#pragma once

#include "server/store/change.h"
#include "server/store/streams/groups.h"

/* What nodes need to hold a stream, and to apply records with short names: see replication/feature_level.h. */
enum { STREAMS_FEATURE_LEVEL = 2, SHORT_NAMES_FEATURE_LEVEL = 3 };

/* Replaces whatever the key held with a stream from stream_create. */
void store_put_stream(key_ref *ref, stream *built, int64_t deadline_ms);

/* The ID must be greater than the stream's `last_id`, and the fields must not lie in the stream. */
void store_add_stream_entry(key_ref *ref, const stream_entry *entry);

/* Returns whether the entry was there. Unless it `is_trimmed`, it counts for the stream's `greatest_deleted_id`. */
bool store_remove_stream_entry(key_ref *ref, stream_id id, bool is_trimmed);

/* Removes the entries up to this ID. */
void store_trim_stream(key_ref *ref, stream_id through);

void store_set_stream_counters(key_ref *ref, stream_counters counters);

/* The name must be new. Here and for a consumer, it must be within STREAM_NAME_LIMIT_BYTES. */
void store_create_group(key_ref *ref, slice name, group_position position);
void store_move_group(key_ref *ref, consumer_group *group, group_position position);

/* Changes the consumer of this name, or creates it. */
consumer *store_put_consumer(key_ref *ref, consumer_group *group, slice name, consumer_times times);

/* These two also remove what belongs to the group or consumer. */
void store_remove_group(key_ref *ref, consumer_group *group);
void store_remove_consumer(key_ref *ref, consumer_group *group, consumer *consumer);

/* Adds the pending entry, or replaces the one with its ID. */
void store_put_pending(key_ref *ref, consumer_group *group, pending_entry pending);

/* Returns whether the entry was pending. */
bool store_remove_pending(key_ref *ref, consumer_group *group, stream_id id);
