/* Hashes, lists, sets and sorted sets in the RDB format. A part is one member. */
#include <math.h>

#include "server/rdb/pack.h"
#include "server/rdb/types/collection_packer.h"
#include "server/rdb/types/collection_writer.h"
#include "server/store/types/cell.h"
#include "server/store/types/field_deadlines.h"

/* In place of the length of a score's text. */
enum { SCORE_NAN = 253, SCORE_INFINITY = 254, SCORE_MINUS_INFINITY = 255 };

/* For making room: what a large collection may cost beyond its members, and the length below which a string is packed
 * among others. A longer one may have a block of its own. */
enum { COLLECTION_OVERHEAD_BYTES = SORTED_SET_BYTES, SHORT_BYTES = 32 };

static const struct encoding {
    value_type type;
    pack_form form;
    enum { UNKNOWN, ONE_ITEM, COUNTED_ITEMS } items; /* an item is a member, or a pack of members */
    bool has_deadlines;
} encodings[] = {
    [RDB_LIST] = {TYPE_LIST, NOT_PACKED, COUNTED_ITEMS},
    [RDB_LIST_ZIPLIST] = {TYPE_LIST, ZIPLIST, ONE_ITEM},
    [RDB_LIST_OF_ZIPLISTS] = {TYPE_LIST, ZIPLIST, COUNTED_ITEMS},
    [RDB_LIST_OF_NODES] = {TYPE_LIST, LISTPACK, COUNTED_ITEMS},
    [RDB_SET] = {TYPE_SET, NOT_PACKED, COUNTED_ITEMS},
    [RDB_SET_INTSET] = {TYPE_SET, INTSET, ONE_ITEM},
    [RDB_SET_LISTPACK] = {TYPE_SET, LISTPACK, ONE_ITEM},
    [RDB_SORTED_SET] = {TYPE_SORTED_SET, NOT_PACKED, COUNTED_ITEMS},
    [RDB_SORTED_SET_TEXT] = {TYPE_SORTED_SET, NOT_PACKED, COUNTED_ITEMS},
    [RDB_SORTED_SET_ZIPLIST] = {TYPE_SORTED_SET, ZIPLIST, ONE_ITEM},
    [RDB_SORTED_SET_LISTPACK] = {TYPE_SORTED_SET, LISTPACK, ONE_ITEM},
    [RDB_HASH] = {TYPE_HASH, NOT_PACKED, COUNTED_ITEMS},
    [RDB_HASH_ZIPMAP] = {TYPE_HASH, ZIPMAP, ONE_ITEM},
    [RDB_HASH_ZIPLIST] = {TYPE_HASH, ZIPLIST, ONE_ITEM},
    [RDB_HASH_LISTPACK] = {TYPE_HASH, LISTPACK, ONE_ITEM},
    [RDB_EARLY_EXPIRING_HASH] = {TYPE_HASH, NOT_PACKED, COUNTED_ITEMS, true},
    [RDB_EARLY_EXPIRING_HASH_LISTPACK] = {TYPE_HASH, LISTPACK, ONE_ITEM, true},
    [RDB_EXPIRING_HASH] = {TYPE_HASH, NOT_PACKED, COUNTED_ITEMS, true},
    [RDB_EXPIRING_HASH_LISTPACK] = {TYPE_HASH, LISTPACK, ONE_ITEM, true},
};

typedef struct reading {
    uint64_t items_left;
    rdb_pack pack;
    member member;
    int64_t unix_ms;      /* the member's deadline, or NEVER */
    uint64_t earliest_ms; /* from which RDB_EXPIRING_HASH counts its deadlines */
} reading;

static bool reads(value_type type, uint8_t kind, unsigned version) {
    if (version == RDB_VALKEY_VERSION && kind > RDB_EARLY_EXPIRING_HASH) return false;
    return kind < COUNT_OF(encodings) && encodings[kind].items != UNKNOWN && encodings[kind].type == type;
}

static value_type type_of(const rdb_value *value) { return encodings[value->kind].type; }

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

static void set_deadline(rdb_value *value, uint64_t unix_ms) {
    if (unix_ms >= NEVER) rdb_fail(value->input, "a field's deadline is out of range");
    ((reading *)value->state)->unix_ms = (int64_t)unix_ms;
}

/* Redis puts a field's deadline in front of it, with 0 for none. */
static void read_redis_deadline(rdb_value *value) {
    uint64_t stated = rdb_read_length(value->input), earliest_ms = ((const reading *)value->state)->earliest_ms;
    if (stated) set_deadline(value, value->kind == RDB_EXPIRING_HASH ? earliest_ms + stated - 1 : stated);
}

/* Valkey puts it behind the value, with -1 for none. */
static void read_valkey_deadline(rdb_value *value) {
    uint64_t stated = rdb_read_unsigned(value->input, 8);
    if (stated != UINT64_MAX) set_deadline(value, stated);
}

static void read_plain_member(rdb_value *value, member *member) {
    bool has_deadline = encodings[value->kind].has_deadlines, is_valkey = value->version == RDB_VALKEY_VERSION;
    if (has_deadline && !is_valkey) read_redis_deadline(value);
    member->name = type_has_pairs(type_of(value)) ? rdb_keep_string(value->input, &value->name)
                                                  : rdb_read_string(value->input, &value->name, STRING_LIMIT_BYTES);
    if (has_deadline && is_valkey) {
        member->value = rdb_keep_string(value->input, &value->scratch);
        read_valkey_deadline(value);
    } else if (type_of(value) == TYPE_HASH) {
        member->value = rdb_read_string(value->input, &value->scratch, STRING_LIMIT_BYTES);
    }
    if (type_of(value) == TYPE_SORTED_SET) member->score = read_score(value);
}

/* In a pack, it follows the value, with 0 for none. */
static bool read_packed_deadline(rdb_value *value, rdb_pack *pack) {
    char digits[INTEGER_TEXT_BYTES];
    slice text;
    int64_t stated;
    if (!rdb_pack_next(pack, &text, digits) || !parse_integer(text, &stated))
        return rdb_fail(value->input, "a packed field lacks its deadline");
    if (stated) set_deadline(value, (uint64_t)stated);
    return true;
}

static bool read_packed_member(rdb_value *value, rdb_pack *pack, member *member) {
    slice second = {0};
    bool has_name = rdb_pack_next(pack, &member->name, member->digits[0]);
    bool is_whole = has_name && (!type_has_pairs(type_of(value)) || rdb_pack_next(pack, &second, member->digits[1]));
    if (pack->input.fault) return rdb_fail(value->input, pack->input.fault);
    if (!is_whole) return has_name && rdb_fail(value->input, "a packed collection ends in half a pair");
    if (type_of(value) == TYPE_HASH) member->value = second;
    if (type_of(value) == TYPE_SORTED_SET) member->score = score_of_text(second);
    return !encodings[value->kind].has_deadlines || read_packed_deadline(value, pack);
}

static pack_form read_item_form(rdb_value *value) {
    if (value->kind != RDB_LIST_OF_NODES) return encodings[value->kind].form;
    uint64_t node = rdb_read_length(value->input);
    if (node != RDB_PLAIN_NODE && node != RDB_PACKED_NODE)
        rdb_fail(value->input, "a list has a node of an unknown form");
    return node == RDB_PACKED_NODE ? LISTPACK : NOT_PACKED;
}

static bool read_part(rdb_value *value) {
    reading *state = value->state;
    if (!value->parts_read) {
        if (value->kind >= RDB_EXPIRING_HASH) state->earliest_ms = rdb_read_unsigned(value->input, 8);
        state->items_left = encodings[value->kind].items == COUNTED_ITEMS ? rdb_read_length(value->input) : 1;
    }
    state->unix_ms = NEVER;
    member *member = &state->member;
    while (!read_packed_member(value, &state->pack, member)) {
        if (value->input->fault || !state->items_left) return false;
        state->items_left--;
        pack_form form = read_item_form(value);
        if (form == NOT_PACKED) {
            read_plain_member(value, member);
            break;
        }
        rdb_pack_open(&state->pack, form, rdb_read_string(value->input, &value->scratch, PACK_LIMIT_BYTES));
    }
    if (isnan(member->score)) rdb_fail(value->input, "a score is not a number");
    if (member->score == 0) member->score = 0; /* not -0 */
    return true;
}

static size_t cell_bytes(slice string) {
    return string.length < SHORT_BYTES ? string.length * 3 / 2 + 4 : string.length * 5 / 4 + 2 * STRING_OVERHEAD_BYTES;
}

static size_t part_bytes(const rdb_value *value, const store_options *options) {
    (void)options;
    const member *member = &((const reading *)value->state)->member;
    size_t bytes = value->parts_read == 1 ? COLLECTION_OVERHEAD_BYTES : 0;
    if (type_of(value) == TYPE_SORTED_SET) return bytes + collection_scored_bytes(member->name, member->score);
    if (encodings[value->kind].has_deadlines) bytes += 2 * DEADLINE_PREFIX_BYTES;
    return bytes + cell_bytes(member->name) + (type_of(value) == TYPE_HASH ? cell_bytes(member->value) : 0);
}

static void put_part(rdb_value *value, key_ref *ref, int64_t deadline_ms) {
    reading *state = value->state;
    member *member = &state->member;
    member->deadline_ms = field_deadline_of(ref->store->now, state->unix_ms);
    if (!ref->entry) store_create_value(ref, type_of(value), deadline_ms);
    member->is_compressed = false;
    if (type_of(value) == TYPE_HASH && store_may_compress_field(ref->store, member->value))
        store_compress_field(ref, member);
    if (type_of(value) == TYPE_LIST)
        store_insert_element(ref, collection_count(ref->entry), member->name);
    else if (!store_put_member(ref, type_of(value), member))
        rdb_fail(value->input, "a member occurs twice");
}

/* Packing, sorting and checking short members takes several times their size in scratch memory. Putting them one by one
 * is slower, but takes only a second copy of the value. */
static bool has_room_to_pack(const memory_account *account, size_t body_bytes) {
    enum { SCRATCH_PER_BYTE = 8, ALWAYS_PACKED_BYTES = MIB };
    return body_bytes <= ALWAYS_PACKED_BYTES ||
           account->clients.bytes + SCRATCH_PER_BYTE * body_bytes <= account->allowance_bytes;
}

static bool put_whole(rdb_value *value, slice body, const whole_target *target) {
    store *store = target->ref->store;
    if (!has_room_to_pack(store->host.account, body.length)) return false;
    if (type_of(value) == TYPE_HASH && store->compression.encoder.encode)
        return false; /* a builder packs plain values */
    builder builder = builder_make(store, type_of(value), value->scratch.meter);
    if (!collection_pack(value, body, store->now, &builder)) {
        builder_free(&builder);
        return false;
    }
    store_put_built(whole_target_claim(target), &builder, target->deadline_ms);
    return true;
}

static unsigned feature_level(uint8_t kind, unsigned version) {
    (void)version;
    return encodings[kind].has_deadlines ? 2 : 0;
}

#define COLLECTION_CODEC                                                                                               \
    reads, sizeof(reading), read_part, part_bytes, put_part, collection_codec_write, feature_level, put_whole

const rdb_codec list_codec = {COLLECTION_CODEC};
const rdb_codec set_codec = {COLLECTION_CODEC};
const rdb_codec sorted_set_codec = {COLLECTION_CODEC};
const rdb_codec hash_codec = {COLLECTION_CODEC};
