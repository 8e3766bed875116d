/* Writes hashes, lists, sets and sorted sets in the plain encodings of the RDB format. */
#pragma once

#include "server/rdb/value.h"

/* How the members of one collection are written. */
typedef struct member_format {
    rdb_kind kind;
    moment now;
    int64_t earliest_ms; /* of the deadlines of its live fields, or NEVER */
    const entry *collection;
    const rdb_style *style;
} member_format;

/* `write` of the rdb_codec. */
void collection_codec_write(buffer *payload, const entry *collection, const rdb_style *style);

/* The same in steps: the head, and then each member, in any order but for a list's. A dead field is skipped.
 * The entry and the style must last meanwhile. */
member_format collection_write_head(buffer *payload, const entry *collection, const rdb_style *style);
void collection_write_member(buffer *payload, const member *member, const member_format *format);
