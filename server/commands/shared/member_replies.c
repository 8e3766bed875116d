#include "server/commands/shared/member_replies.h"

#include "server/store/types/run.h"

/* A copy of a fixed size is a few instructions, where one of the exact size is a call. */
enum { SHORT_BYTES = 32, SHORT_ROOM = REPLY_HEADER_BYTES + SHORT_BYTES + 2 };

/* The unused part of the reply's buffer. In the reply itself, it would be reloaded after each byte that is written. */
typedef struct room {
    char *at;
    size_t bytes;
} room;

static room room_of(const reply *reply) {
    const buffer *bytes = &reply->bytes;
    return (room){bytes->data ? bytes->data + bytes->length : NULL, bytes->capacity - bytes->length};
}

static void commit(reply *reply, room left) { reply->bytes.length = reply->bytes.capacity - left.bytes; }

static inline room put_cell(reply *reply, room left, const char *cell, const char *run_end) {
    size_t length = (uint8_t)*cell;
    char digits[SHORT_BYTES];
    const char *text = cell + 1;
    if (cell_is_integer(cell)) {
        length = format_integer(digits, cell_integer(cell)).length;
        text = digits;
    }
    if (length >= CELL_INTEGER || !left.at || left.bytes < SHORT_ROOM + length) {
        commit(reply, left);
        reply_bulk(reply, cell_text(cell, digits));
        return room_of(reply);
    }
    char *end = reply_put_header(left.at, '$', length);
    if (length <= SHORT_BYTES && (text == digits || run_end - text >= SHORT_BYTES))
        memcpy(end, text, SHORT_BYTES);
    else
        memcpy(end, text, length);
    end = slice_copy(end + length, SLICE("\r\n"));
    return (room){end, left.bytes - (size_t)(end - left.at)};
}

void reply_members(reply *reply, walker *walker, size_t count, unsigned parts) {
    room left = room_of(reply);
    for (run members; walker_next_run(walker, count, &members); count -= members.count) {
        bool has_pairs = type_has_pairs(members.type);
        unsigned part = MEMBER_NAMES;
        for (const char *cell = members.items, *end = cell + members.bytes; cell < end; cell = cell_end(cell)) {
            cell += cell_prefix_bytes(cell);
            if (parts & part) left = put_cell(reply, left, cell, end);
            if (has_pairs) part ^= MEMBER_NAMES | MEMBER_VALUES;
        }
    }
    commit(reply, left);
}
