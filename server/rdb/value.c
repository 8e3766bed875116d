#include "server/rdb/value.h"

#include <math.h>

/* A pack may hold one member of the largest size. Redis lets none grow past this. */
#define PACK_LIMIT_BYTES GIB

/* A node of a list is one element or a listpack. */
enum { PLAIN_NODE = 1, PACKED_NODE = 2 };

/* In place of the length of a score's text. */
enum { SCORE_NAN = 253, SCORE_INFINITY = 254, SCORE_MINUS_INFINITY = 255 };

static const struct encoding {
    value_type type;
    pack_form form;
    enum { UNKNOWN, ONE_PART, COUNTED_PARTS } parts;
} encodings[] = {
    [RDB_STRING] = {TYPE_STRING, NOT_PACKED, ONE_PART},
    [RDB_LIST] = {TYPE_LIST, NOT_PACKED, COUNTED_PARTS},
    [RDB_LIST_ZIPLIST] = {TYPE_LIST, ZIPLIST, ONE_PART},
    [RDB_LIST_OF_ZIPLISTS] = {TYPE_LIST, ZIPLIST, COUNTED_PARTS},
    [RDB_LIST_OF_NODES] = {TYPE_LIST, LISTPACK, COUNTED_PARTS},
    [RDB_SET] = {TYPE_SET, NOT_PACKED, COUNTED_PARTS},
    [RDB_SET_INTSET] = {TYPE_SET, INTSET, ONE_PART},
    [RDB_SET_LISTPACK] = {TYPE_SET, LISTPACK, ONE_PART},
    [RDB_SORTED_SET] = {TYPE_SORTED_SET, NOT_PACKED, COUNTED_PARTS},
    [RDB_SORTED_SET_TEXT] = {TYPE_SORTED_SET, NOT_PACKED, COUNTED_PARTS},
    [RDB_SORTED_SET_ZIPLIST] = {TYPE_SORTED_SET, ZIPLIST, ONE_PART},
    [RDB_SORTED_SET_LISTPACK] = {TYPE_SORTED_SET, LISTPACK, ONE_PART},
    [RDB_HASH] = {TYPE_HASH, NOT_PACKED, COUNTED_PARTS},
    [RDB_HASH_ZIPMAP] = {TYPE_HASH, ZIPMAP, ONE_PART},
    [RDB_HASH_ZIPLIST] = {TYPE_HASH, ZIPLIST, ONE_PART},
    [RDB_HASH_LISTPACK] = {TYPE_HASH, LISTPACK, ONE_PART},
};

const char *rdb_unsupported_kind(uint8_t kind, unsigned version) {
    static const char *const names[] = {
        [6] = "a module's value",
        [7] = "a module's value",
        [15] = "a stream",
        [19] = "a stream",
        [21] = "a stream",
        [22] = "a hash with TTLs on its fields",
        [23] = "a hash with TTLs on its fields",
        [24] = "a hash with TTLs on its fields",
        [25] = "a hash with TTLs on its fields",
        [26] = "a stream",
        [27] = "a stream",
        [28] = "an array",
    };
    enum { VALKEY_KINDS = 23 };
    if (kind < COUNT_OF(encodings) && encodings[kind].parts != UNKNOWN) return NULL;
    bool is_named = kind < (version == RDB_VALKEY_VERSION ? VALKEY_KINDS : COUNT_OF(names)) && names[kind];
    return is_named ? names[kind] : "a value of an unknown kind";
}

rdb_value rdb_value_reader(rdb_input *input, meter *meter) {
    return (rdb_value){input, .name.meter = meter, .scratch.meter = meter};
}

void rdb_value_free(rdb_value *value) {
    buffer_free(&value->name);
    buffer_free(&value->scratch);
}

void rdb_value_begin(rdb_value *value, rdb_kind kind) {
    value->kind = kind;
    value->type = encodings[kind].type;
    value->parts_left = encodings[kind].parts == COUNTED_PARTS ? rdb_read_length(value->input) : 1;
}

static double score_of_text(slice text) {
    double score;
    return parse_double(text, &score) ? score : NAN;
}

static double read_score(rdb_value *value) {
    if (value->kind == RDB_SORTED_SET) return score_of_number(rdb_read_signed(value->input, 8));
    uint8_t length = rdb_read_byte(value->input);
    switch (length) {
    case SCORE_NAN: return NAN;
    case SCORE_INFINITY: return INFINITY;
    case SCORE_MINUS_INFINITY: return -INFINITY;
    default: return score_of_text(rdb_read_bytes(value->input, length));
    }
}

static void read_plain_member(rdb_value *value, member *member) {
    member->name = type_has_pairs(value->type) ? rdb_keep_string(value->input, &value->name)
                                               : rdb_read_string(value->input, &value->name, STRING_LIMIT_BYTES);
    if (value->type == TYPE_HASH) member->value = rdb_read_string(value->input, &value->scratch, STRING_LIMIT_BYTES);
    if (value->type == TYPE_SORTED_SET) member->score = read_score(value);
}

static bool read_packed_member(rdb_value *value, member *member) {
    slice second = {0};
    bool has_name = rdb_pack_next(&value->pack, &member->name, member->digits[0]);
    bool is_whole =
        has_name && (!type_has_pairs(value->type) || rdb_pack_next(&value->pack, &second, member->digits[1]));
    if (value->pack.input.fault) return rdb_fail(value->input, value->pack.input.fault);
    if (!is_whole) return has_name && rdb_fail(value->input, "a packed collection ends in half a pair");
    if (value->type == TYPE_HASH) member->value = second;
    if (value->type == TYPE_SORTED_SET) member->score = score_of_text(second);
    return true;
}

static pack_form read_part_form(rdb_value *value) {
    if (value->kind != RDB_LIST_OF_NODES) return encodings[value->kind].form;
    uint64_t node = rdb_read_length(value->input);
    if (node != PLAIN_NODE && node != PACKED_NODE) rdb_fail(value->input, "a list has a node of an unknown form");
    return node == PACKED_NODE ? LISTPACK : NOT_PACKED;
}

bool rdb_value_next(rdb_value *value, member *member) {
    *member = (struct member){0};
    while (!read_packed_member(value, member)) {
        if (value->input->fault || !value->parts_left) return false;
        value->parts_left--;
        pack_form form = read_part_form(value);
        if (form == NOT_PACKED) {
            read_plain_member(value, member);
            break;
        }
        rdb_pack_open(&value->pack, form, rdb_read_string(value->input, &value->scratch, PACK_LIMIT_BYTES));
    }
    if (isnan(member->score)) rdb_fail(value->input, "a score is not a number");
    if (member->score == 0) member->score = 0; /* not -0 */
    return !value->input->fault;
}

void rdb_value_put(rdb_value *value, const member *member, key_ref *ref, int64_t deadline_ms) {
    if (value->type == TYPE_STRING) {
        store_put_string(ref, member->name, deadline_ms);
        return;
    }
    if (!ref->entry) store_create_collection(ref, value->type, deadline_ms);
    if (value->type == TYPE_LIST)
        store_insert_element(ref, collection_count(ref->entry), member->name);
    else if (!store_put_member(ref, value->type, member))
        rdb_fail(value->input, "a member occurs twice");
}
