/* Streams in the RDB format, in which the numbers are lengths unless a size is given:
 *
 *     stream    count of nodes | node... | length, last ID | first ID, greatest deleted ID, entries added [second kind]
 *               | count of groups | group... | the IDs that producers have given [fourth kind]
 *     node      its base ID, as a string of 16 bytes | a listpack
 *     listpack  entries, deleted entries, count of names, name..., 0 | entry...
 *     entry     flags, its ID less the base (two items) | value..., or: count, (name, value)... | its count of items
 *     group     name, last ID | entries read [second kind] | count | pending... | count | consumer...
 *               | count, and the IDs (16) of the pending entries that have no consumer [fifth kind]
 *     pending   ID (16), time of delivery (8), count of deliveries
 *     consumer  name, time seen (8) | time active (8) [third kind] | count | the ID (16) of a pending entry...
 *
 * Each kind has all that the earlier ones have. This header is for the codec's reader and writer, and the export. */
#pragma once

#include "server/rdb/value.h"
#include "server/store/streams/change_stream.h"

enum { RAW_ID_BYTES = 16 };

/* The flags of an entry in a listpack. */
enum { PACKED_ENTRY_IS_DELETED = 1, PACKED_ENTRY_SHARES_NAMES = 2 };

/* As a consumer's time of activity. */
enum { NEVER_ACTIVE = -1 };

/* `write` of the rdb_codec. */
void stream_codec_write(buffer *payload, const entry *entry, const rdb_style *style);

/* The same in steps. Each head ends with the count of what follows it, and the counters with that of the groups. */
void stream_write_head(buffer *payload, const entry *entry, const rdb_style *style);
void stream_write_node(buffer *payload, const stream *stream, const node_item *item, buffer *scratch);
void stream_write_counters(buffer *payload, const stream *stream);
void stream_write_group_head(buffer *payload, const consumer_group *group);
void stream_write_pending(buffer *payload, const pending_entry *pending, const moment *now);
void stream_write_consumer_head(buffer *payload, const consumer *consumer, const moment *now);
void stream_write_raw_id(buffer *payload, stream_id id);
