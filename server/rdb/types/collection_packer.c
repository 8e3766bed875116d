#include "server/rdb/types/collection_packer.h"

#include <math.h>

#include "server/rdb/pack.h"
#include "server/store/types/cell_packing.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The longest string that a cell holds; and room for the head of a cell, with a deadline or a score behind it. */
enum { CELL_TEXT_LIMIT_BYTES = UINT16_MAX, SPARE_BYTES = 32 };

/* Its address is never passed to a function that is not inlined, so it stays in registers. */
typedef struct packer {
    slice rest;
    char *at, *limit; /* the unused part of the builder's items */
    builder *builder;
    rdb_value *value;
} packer;

ALWAYS_INLINE void note_length(const packer *packer) {
    packer->builder->items.length = (size_t)(packer->at - packer->builder->items.data);
}

ALWAYS_INLINE void make_room(packer *packer, size_t bytes) {
    if (packer->at && (size_t)(packer->limit - packer->at) >= bytes + SPARE_BYTES) return;
    buffer *items = &packer->builder->items;
    if (packer->at) note_length(packer);
    packer->at = buffer_reserve(items, bytes + SPARE_BYTES);
    packer->limit = items->data + items->capacity;
}

ALWAYS_INLINE bool put_item(packer *packer, pack_item item) {
    if (item.text.length > CELL_TEXT_LIMIT_BYTES) return false;
    make_room(packer, item.text.length);
    packer->at = item.text.data ? cell_put_text(packer->at, item.text) : cell_put_integer(packer->at, item.integer);
    return true;
}

/* These two follow put_item, which has left room. */
ALWAYS_INLINE bool put_score(packer *packer, double score) {
    packer->at = cell_put_score(packer->at, score + 0.0); /* a sorted set never stores -0 */
    return !isnan(score);
}

ALWAYS_INLINE bool put_deadline(packer *packer, uint64_t unix_ms, const moment *now) {
    if (unix_ms >= NEVER) return false;
    int64_t deadline_ms = field_deadline_of(now, (int64_t)unix_ms);
    packer->builder->earliest_ms = MIN(packer->builder->earliest_ms, deadline_ms);
    packer->at = cell_put_deadline(packer->at, deadline_ms);
    return true;
}

/* The functions that take something off `rest` return false if it is not there. */

ALWAYS_INLINE bool take_number(slice *rest, size_t bytes, int64_t *number) {
    if (rest->length < bytes) return false;
    uint64_t bits = 0;
    memcpy(&bits, rest->data, bytes);
    *number = binary_sign_extended(le64toh(bits), 8 * bytes);
    *rest = slice_after(*rest, bytes);
    return true;
}

ALWAYS_INLINE bool take_length(slice *rest, uint64_t *length) {
    if (rest->length && (uint8_t)*rest->data < RDB_LENGTH_14_BITS) {
        *length = (uint8_t)*rest->data;
        *rest = slice_after(*rest, 1);
        return true;
    }
    rdb_input input = rdb_input_of_bytes(*rest);
    *length = rdb_read_length(&input);
    *rest = slice_after(*rest, input.offset);
    return !input.fault;
}

ALWAYS_INLINE bool take_string(slice *rest, buffer *scratch, size_t limit_bytes, slice *string) {
    rdb_input input = rdb_input_of_bytes(*rest);
    *string = rdb_read_string(&input, scratch, limit_bytes);
    *rest = slice_after(*rest, input.offset);
    return !input.fault;
}

ALWAYS_INLINE bool pack_string(packer *packer) {
    slice *rest = &packer->rest;
    if (!rest->length) return false;
    uint8_t first = (uint8_t)*rest->data;
    pack_item item = {0};
    if (first < RDB_LENGTH_14_BITS && first < rest->length) {
        item.text = (slice){rest->data + 1, first};
        *rest = slice_after(*rest, 1 + (size_t)first);
        return put_item(packer, item);
    }
    if (first < RDB_INTEGER_8_BITS || first > RDB_INTEGER_32_BITS)
        return take_string(rest, &packer->value->name, CELL_TEXT_LIMIT_BYTES, &item.text) && put_item(packer, item);
    *rest = slice_after(*rest, 1);
    bool is_taken = first == RDB_INTEGER_32_BITS   ? take_number(rest, 4, &item.integer)
                    : first == RDB_INTEGER_16_BITS ? take_number(rest, 2, &item.integer)
                                                   : take_number(rest, 1, &item.integer);
    return is_taken && put_item(packer, item);
}

ALWAYS_INLINE bool pack_plain(packer *packer, value_type type) {
    uint64_t count;
    if (!take_length(&packer->rest, &count)) return false;
    for (packer->builder->count = count; count; count--) {
        int64_t bits;
        if (!pack_string(packer) || (type == TYPE_HASH && !pack_string(packer))) return false;
        if (type == TYPE_SORTED_SET &&
            !(take_number(&packer->rest, 8, &bits) && put_score(packer, score_of_number(bits))))
            return false;
    }
    return true;
}

/* Each field follows its deadline: 0 for none, or else one more than its distance from the earliest. */
ALWAYS_INLINE bool pack_expiring(packer *packer, const moment *now) {
    int64_t earliest_ms;
    uint64_t count, stated;
    if (!take_number(&packer->rest, 8, &earliest_ms) || !take_length(&packer->rest, &count)) return false;
    for (packer->builder->count = count; count; count--)
        if (!take_length(&packer->rest, &stated) || !pack_string(packer) ||
            (stated && !put_deadline(packer, (uint64_t)earliest_ms + stated - 1, now)) || !pack_string(packer))
            return false;
    return true;
}

ALWAYS_INLINE bool open_pack(packer *packer, pack_form form, rdb_pack *pack) {
    slice bytes;
    if (!take_string(&packer->rest, &packer->value->scratch, PACK_LIMIT_BYTES, &bytes)) return false;
    make_room(packer, bytes.length);
    rdb_pack_open(pack, form, bytes);
    return !pack->input.fault;
}

/* listpack_next, with a copy of the pack's `rest` that can stay in registers. */
ALWAYS_INLINE bool take_item(rdb_pack *pack, slice *rest, pack_item *item) {
    if (listpack_take_usual(rest, item)) {
        pack->count++;
        return true;
    }
    pack_item unusual = {0};
    pack->rest = *rest;
    bool is_taken = listpack_next_slowly(pack, &unusual);
    *rest = pack->rest;
    *item = unusual;
    return is_taken;
}

ALWAYS_INLINE bool pack_second(packer *packer, rdb_pack *pack, slice *rest, value_type type, const moment *now) {
    pack_item second, deadline;
    if (!take_item(pack, rest, &second)) return false;
    if (type == TYPE_SORTED_SET) {
        double score = (double)second.integer;
        return (!second.text.data || parse_double(second.text, &score)) && put_score(packer, score);
    }
    if (now && (!take_item(pack, rest, &deadline) || deadline.text.data ||
                (deadline.integer && !put_deadline(packer, (uint64_t)deadline.integer, now))))
        return false;
    return put_item(packer, second);
}

/* With `now`, a hash's values are followed by their deadlines. */
ALWAYS_INLINE bool pack_listpack(packer *packer, value_type type, const moment *now) {
    rdb_pack pack;
    if (!open_pack(packer, LISTPACK, &pack)) return false;
    size_t count = 0;
    slice rest = pack.rest;
    for (pack_item name; take_item(&pack, &rest, &name); count++)
        if (!put_item(packer, name) || (type_has_pairs(type) && !pack_second(packer, &pack, &rest, type, now)))
            return false;
    packer->builder->count += count;
    return !pack.input.fault;
}

ALWAYS_INLINE bool pack_intset(packer *packer) {
    rdb_pack pack;
    if (!open_pack(packer, INTSET, &pack)) return false;
    slice rest = rdb_read_bytes(&pack.input, pack.stated_count * pack.integer_bytes);
    packer->builder->count = pack.stated_count;
    for (pack_item item = {0}; pack.integer_bytes == 2   ? take_number(&rest, 2, &item.integer)
                               : pack.integer_bytes == 4 ? take_number(&rest, 4, &item.integer)
                                                         : take_number(&rest, 8, &item.integer);)
        put_item(packer, item);
    return !pack.input.fault && pack.input.offset == pack.input.size_bytes;
}

ALWAYS_INLINE bool pack_nodes(packer *packer) {
    uint64_t count, form;
    if (!take_length(&packer->rest, &count)) return false;
    for (; count; count--)
        if (!take_length(&packer->rest, &form) || form != RDB_PACKED_NODE || !pack_listpack(packer, TYPE_LIST, NULL))
            return false;
    return true;
}

ALWAYS_INLINE bool pack_any(packer *packer, const moment *now) {
    int64_t earliest_ms;
    switch (packer->value->kind) {
    case RDB_LIST:
    case RDB_SET: return pack_plain(packer, TYPE_SET);
    case RDB_HASH: return pack_plain(packer, TYPE_HASH);
    case RDB_SORTED_SET: return pack_plain(packer, TYPE_SORTED_SET);
    case RDB_EXPIRING_HASH: return pack_expiring(packer, now);
    case RDB_SET_INTSET: return pack_intset(packer);
    case RDB_LIST_OF_NODES: return pack_nodes(packer);
    case RDB_SET_LISTPACK: return pack_listpack(packer, TYPE_SET, NULL);
    case RDB_HASH_LISTPACK: return pack_listpack(packer, TYPE_HASH, NULL);
    case RDB_SORTED_SET_LISTPACK: return pack_listpack(packer, TYPE_SORTED_SET, NULL);
    case RDB_EXPIRING_HASH_LISTPACK:
        return take_number(&packer->rest, 8, &earliest_ms) && pack_listpack(packer, TYPE_HASH, now);
    default: return false;
    }
}

bool collection_pack(rdb_value *value, slice body, const moment *now, builder *builder) {
    packer packer = {body, .builder = builder, .value = value};
    make_room(&packer, body.length);
    if (!pack_any(&packer, now) || packer.rest.length || !builder->count) return false;
    note_length(&packer);
    return builder_check_packed(builder);
}
