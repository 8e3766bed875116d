#include "server/rdb/types/collection_writer.h"

#include "common/containers/short_copy.h"
#include "server/rdb/output.h"
#include "server/store/types/field_deadlines.h"
#include "server/store/types/run.h"

#define VALKEY_EXPIRING_HASH RDB_EARLY_EXPIRING_HASH

static void write_word(buffer *payload, int64_t number) { rdb_write_word(payload, (uint64_t)number, LOW_BYTE_FIRST); }

member_format collection_write_head(buffer *payload, const entry *collection, const rdb_style *style) {
    static const rdb_kind kinds[] = {
        [TYPE_LIST] = RDB_LIST, [TYPE_SET] = RDB_SET, [TYPE_SORTED_SET] = RDB_SORTED_SET, [TYPE_HASH] = RDB_HASH};
    const moment *now = style->now;
    member_format format = {kinds[collection->type], *now, next_field_deadline_ms(collection, now->ms), collection,
                            style};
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
    else if (member->is_compressed)
        rdb_write_decompressed(payload, format->collection, member->value, format->style);
    else if (format->kind != RDB_LIST && format->kind != RDB_SET)
        rdb_write_string(payload, member->value);
    if (format->kind == VALKEY_EXPIRING_HASH)
        write_word(payload, lasts ? -1 : moment_to_unix_ms(&format->now, member->deadline_ms));
}

/* Writes a short string or a small integer, and returns the end. For any other cell it returns NULL. */
static inline char *put_short_cell(char *end, const char *cell) {
    uint8_t first = (uint8_t)*cell;
    if (first < RDB_LENGTH_14_BITS)
        return slice_copy_short(end, (slice){cell, 1 + (size_t)first}); /* the forms agree */
    if (first < CELL_INTEGER || first >= CELL_INTEGER + sizeof(int32_t)) return NULL;
    size_t bytes = (size_t)first - CELL_INTEGER + 1;
    *end = (char)(bytes == 1 ? RDB_INTEGER_8_BITS : bytes == 2 ? RDB_INTEGER_16_BITS : RDB_INTEGER_32_BITS);
    end = slice_copy_short(end + 1, (slice){cell + 1, bytes});
    if (bytes == 3) *end++ = (char)(cell[bytes] & 0x80 ? 0xff : 0);
    return end;
}

/* Items of short cells are written without being decoded. None of those grows by more than MOST_GROWTH_BYTES. */
static void write_run(buffer *payload, run members, const member_format *format) {
    enum { MOST_GROWTH_BYTES = 8 };
    const char *item = members.items;
    size_t room = members.bytes + members.count * MOST_GROWTH_BYTES;
    char *end = buffer_reserve(payload, room);
    for (size_t left = members.count; left; left--) {
        const char *second = cell_end(item);
        char *next = format->kind > RDB_SORTED_SET ? NULL : put_short_cell(end, item);
        if (next && members.type == TYPE_HASH) next = put_short_cell(next, second);
        if (next && members.type == TYPE_SORTED_SET) {
            uint64_t bits = htole64((uint64_t)number_of_score(cell_score(second)));
            next = slice_copy(next, (slice){(const char *)&bits, sizeof bits});
        }
        if (next) {
            end = next;
            item = type_has_pairs(members.type) ? cell_end(second) : second;
            continue;
        }
        member each;
        item = item_read(item, members.type, &each);
        payload->length = (size_t)(end - payload->data);
        collection_write_member(payload, &each, format);
        end = buffer_reserve(payload, room);
    }
    payload->length = (size_t)(end - payload->data);
}

void collection_codec_write(buffer *payload, const entry *collection, const rdb_style *style) {
    member_format format = collection_write_head(payload, collection, style);
    walker walker;
    walker_start(&walker, collection, 0, false);
    for (run members; walker_next_run(&walker, SIZE_MAX, &members);) write_run(payload, members, &format);
}
