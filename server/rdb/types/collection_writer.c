#include "server/rdb/types/collection_writer.h"

#include "server/rdb/output.h"
#include "server/store/types/field_deadlines.h"

#define VALKEY_EXPIRING_HASH RDB_EARLY_EXPIRING_HASH

static void write_word(buffer *payload, int64_t number) { binary_append(payload, (uint64_t)number, 8, LOW_BYTE_FIRST); }

member_format collection_write_head(buffer *payload, const entry *collection, const rdb_style *style) {
    static const rdb_kind kinds[] = {
        [TYPE_LIST] = RDB_LIST, [TYPE_SET] = RDB_SET, [TYPE_SORTED_SET] = RDB_SORTED_SET, [TYPE_HASH] = RDB_HASH};
    const moment *now = style->now;
    member_format format = {kinds[collection->type], *now, next_field_deadline_ms(collection, now->ms)};
    if (format.earliest_ms != NEVER)
        format.kind = style->target == FOR_VALKEY ? VALKEY_EXPIRING_HASH : RDB_EXPIRING_HASH;
    rdb_write_kind(payload, format.kind, collection, style);
    if (format.kind == RDB_EXPIRING_HASH) write_word(payload, moment_to_unix_ms(now, format.earliest_ms));
    rdb_write_length(payload, collection_live_count(collection, now->ms));
    return format;
}

void collection_write_member(buffer *payload, const member *member, const member_format *format) {
    if (member_is_dead(member, format->now.ms)) return;
    bool lasts = member->deadline_ms == NEVER;
    if (format->kind == RDB_EXPIRING_HASH)
        rdb_write_length(payload, lasts ? 0 : (uint64_t)(member->deadline_ms - format->earliest_ms + 1));
    rdb_write_string(payload, member->name);
    if (format->kind == RDB_SORTED_SET)
        write_word(payload, number_of_score(member->score));
    else if (format->kind != RDB_LIST && format->kind != RDB_SET)
        rdb_write_string(payload, member->value);
    if (format->kind == VALKEY_EXPIRING_HASH)
        write_word(payload, lasts ? -1 : moment_to_unix_ms(&format->now, member->deadline_ms));
}

void collection_codec_write(buffer *payload, const entry *collection, const rdb_style *style) {
    member_format format = collection_write_head(payload, collection, style);
    walker walker;
    walker_start(&walker, collection, 0, false);
    for (member each; walker_next(&walker, &each);) collection_write_member(payload, &each, &format);
}
