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
 * Each kind has all that the earlier ones have. This header is for the codec's two files: the reader, and the writer.
 */
#pragma once

#include "server/rdb/value.h"
#include "server/store/streams/change_stream.h"

enum { RAW_ID_BYTES = 16 };

/* The flags of an entry in a listpack. */
enum { PACKED_ENTRY_IS_DELETED = 1, PACKED_ENTRY_SHARES_NAMES = 2 };

/* As a consumer's time of activity. */
enum { NEVER_ACTIVE = -1 };

/* `write` of the rdb_codec. */
void stream_codec_write(buffer *payload, const entry *entry, const moment *now);
