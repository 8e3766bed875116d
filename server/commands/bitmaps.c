/* Single bits of a string, counts and searches over them, and logic between strings. */
#include "common/vectors.h"
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/bits.h"
#include "server/commands/substrings.h"
#include "server/dispatch/command_memory.h"

static uint8_t mask_of(size_t offset) { return 0x80 >> offset % 8; }

static bool bit_at(slice string, size_t offset) { return byte_at(string, offset / 8) & mask_of(offset); }

static bool call_bit_offset(call *call, size_t *offset) {
    if (parse_bit_offset(call->args[2], 1, offset)) return true;
    reply_error(call->reply, BIT_OFFSET_ERROR);
    return false;
}

static void get_bit(call *call) {
    size_t offset;
    key_ref key;
    if (call_bit_offset(call, &offset) && call_find_part(call, call->args[1], &key))
        reply_integer(call->reply, bit_at(key_ref_string(&key), offset));
}

static void set_bit(call *call) {
    size_t offset;
    if (!call_bit_offset(call, &offset)) return;
    bool bit = slice_is(call->args[3], "1");
    if (!bit && !slice_is(call->args[3], "0")) {
        reply_error(call->reply, "ERR bit is not an integer or out of range");
        return;
    }
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_STRING, &key)) return;
    store_keep_plain(&key);
    slice string = key_ref_string(&key);
    bool old = bit_at(string, offset);
    char byte = (char)(byte_at(string, offset / 8) ^ (old == bit ? 0 : mask_of(offset)));
    if (old != bit || offset / 8 >= string.length) store_splice_string(&key, offset / 8, (slice){&byte, 1});
    reply_integer(call->reply, old);
}

static size_t setbit_growth_bytes(const call *call) {
    size_t offset;
    return parse_bit_offset(call->args[2], 1, &offset) ? string_growth_bytes(call, call->args[1], offset / 8 + 1) : 0;
}

/* The bits from `start` to just before `end`. */
typedef struct bit_span {
    size_t start, end;
} bit_span;

static bit_span span_of(slice string, index_range range, size_t unit_bits) {
    index_span units = range_clip_in_string(range, string.length * 8 / unit_bits);
    return (bit_span){units.first * unit_bits, (units.first + units.count) * unit_bits};
}

/* Reads BYTE or BIT at `position`, if the request has that argument. */
static bool call_unit(call *call, size_t position, size_t *unit_bits) {
    *unit_bits = position < call->count && slice_is(call->args[position], "bit") ? 1 : 8;
    if (position >= call->count || *unit_bits == 1 || slice_is(call->args[position], "byte")) return true;
    call_syntax_error(call);
    return false;
}

/* Reads the integer at `position`, if the request has that argument. */
static bool call_optional_index(call *call, size_t position, int64_t *index) {
    return position >= call->count || call_integer(call, call->args[position], index);
}

/* The set bits of a byte that come before the one at this offset. */
static size_t count_before_in_byte(slice string, size_t offset) {
    return offset % 8 ? (size_t)__builtin_popcount(byte_at(string, offset / 8) >> (8 - offset % 8)) : 0;
}

static int64_t count_set_bits(slice string, bit_span span) {
    if (span.start == span.end) return 0;
    size_t count = vectors()->count_bits((slice){string.data + span.start / 8, span.end / 8 - span.start / 8});
    return (int64_t)(count + count_before_in_byte(string, span.end) - count_before_in_byte(string, span.start));
}

static void bitcount(call *call) {
    if (call->count > 5) {
        call_syntax_error(call);
        return;
    }
    index_range range = {0, -1};
    size_t unit_bits;
    key_ref key;
    if (!call_optional_index(call, 2, &range.first) || !call_optional_index(call, 3, &range.last) ||
        !call_unit(call, 4, &unit_bits) || !call_find_part(call, call->args[1], &key))
        return;
    slice string = key_ref_string(&key);
    bool is_reversed = range.first < 0 && range.first > range.last;
    reply_integer(call->reply, is_reversed ? 0 : count_set_bits(string, span_of(string, range, unit_bits)));
}

/* The position of the first such bit, or the end of the span if there is none. */
static size_t find_bit(slice string, bit_span span, bool bit) {
    size_t at = span.start;
    for (; at < span.end && at % 8; at++)
        if (bit_at(string, at) == bit) return at;
    if (at < span.end)
        at += 8 * vectors()->count_leading((slice){string.data + at / 8, (span.end - at) / 8}, bit ? 0 : 0xff);
    while (at < span.end && bit_at(string, at) != bit) at++;
    return at;
}

static int64_t position_of(slice string, bit_span span, bool bit, bool has_end) {
    size_t found = find_bit(string, span, bit);
    bool runs_into_clear_bits = !bit && !has_end && span.start < span.end;
    return found < span.end || runs_into_clear_bits ? (int64_t)found : -1;
}

static void bitpos(call *call) {
    int64_t bit;
    if (!call_integer(call, call->args[2], &bit)) return;
    if (bit != 0 && bit != 1) {
        reply_error(call->reply, "ERR The bit argument must be 1 or 0.");
        return;
    }
    if (call->count > 6) {
        call_syntax_error(call);
        return;
    }
    index_range range = {0, -1};
    size_t unit_bits;
    key_ref key;
    if (!call_optional_index(call, 3, &range.first) || !call_unit(call, 5, &unit_bits) ||
        !call_optional_index(call, 4, &range.last) || !call_find_part(call, call->args[1], &key))
        return;
    slice string = key_ref_string(&key);
    if (key.entry)
        reply_integer(call->reply, position_of(string, span_of(string, range, unit_bits), bit, call->count > 4));
    else
        reply_integer(call->reply, bit ? -1 : 0);
}

static const struct {
    const char *word, *title;
} logic_names[BIT_LOGIC_COUNT] = {
    {"and"}, {"or"}, {"xor"}, {"not"}, {"one"}, {"andor", "ANDOR"}, {"diff", "DIFF"}, {"diff1", "DIFF1"},
};

/* Whether it sets the first source against the OR of the others. */
static bool singles_out_first(bit_logic logic) { return logic >= BITS_ANDOR; }

/* A long result is made in the memory that its key will keep. */
static void store_combination(key_ref *destination, size_t length, bit_logic logic, const slice *sources,
                              size_t count) {
    if (length >= LARGE_VALUE) {
        large_string *result = large_string_create(length);
        vectors()->combine(result->bytes, length, logic, sources, count);
        store_put_large_string(destination, result, NEVER);
    } else if (length) {
        char result[LARGE_VALUE];
        vectors()->combine(result, length, logic, sources, count);
        store_put_plain_string(destination, (slice){result, length}, NEVER);
    } else if (destination->entry) {
        store_delete(destination, DELETED_BY_COMMAND);
    }
}

/* The compressed sources after the first are combined as they are found, since all may not fit in memory when plain. */
typedef struct bit_sources {
    buffer slices;
    buffer folded;   /* their AND or XOR if that is the logic, and otherwise their OR */
    buffer repeated; /* for ONE: the bits that several of them have. With `folded`, these count twice. */
    size_t longest;
} bit_sources;

static void fold_source(bit_sources *sources, bit_logic logic, slice source) {
    buffer *folded = &sources->folded, *repeated = &sources->repeated;
    size_t shared = MIN(folded->length, source.length);
    if (logic == BITS_ONE && shared > repeated->length) {
        size_t added = shared - repeated->length;
        memset(buffer_extend(repeated, added), 0, added);
    }
    uint8_t *bits = (uint8_t *)folded->data;
    for (size_t i = 0; i < shared; i++) {
        uint8_t byte = (uint8_t)source.data[i];
        if (logic == BITS_ONE) ((uint8_t *)repeated->data)[i] |= bits[i] & byte;
        bits[i] = (uint8_t)(logic == BITS_AND ? bits[i] & byte : logic == BITS_XOR ? bits[i] ^ byte : bits[i] | byte);
    }
    if (logic == BITS_AND && shared)
        folded->length = shared;
    else
        buffer_append(folded, slice_after(source, shared));
}

static bool find_sources(call *call, bit_logic logic, bit_sources *sources) {
    for (size_t at = 3; at < call->count; at++) {
        key_ref key;
        size_t kept_bytes = call->store->compression.plain_copy_bytes;
        if (!call_find_to_read(call, call->args[at], TYPE_STRING, &key)) return false;
        slice source = key_ref_string(&key);
        sources->longest = MAX(sources->longest, source.length);
        if (at > 3 && key.plain) {
            fold_source(sources, logic, source);
            store_release_plain_copies(call->store, kept_bytes);
        } else {
            *BUFFER_PUSH(&sources->slices, slice) = source;
        }
    }
    if (sources->folded.length) *BUFFER_PUSH(&sources->slices, slice) = buffer_slice(&sources->folded);
    if (sources->repeated.length) *BUFFER_PUSH(&sources->slices, slice) = buffer_slice(&sources->repeated);
    return true;
}

static void bitop(call *call) {
    bit_logic logic = BITS_AND;
    while (logic < BIT_LOGIC_COUNT && !slice_is(call->args[1], logic_names[logic].word)) logic++;
    buffer empty = {.meter = call->reply->bytes.meter};
    bit_sources sources = {empty, empty, empty};
    if (logic == BIT_LOGIC_COUNT) {
        call_syntax_error(call);
    } else if (logic == BITS_NOT && call->count != 4) {
        reply_error(call->reply, "ERR BITOP NOT must be called with a single source key.");
    } else if (singles_out_first(logic) && call->count == 4) {
        reply_error(call->reply, "ERR BITOP %s must be called with at least two source keys.",
                    logic_names[logic].title);
    } else if (find_sources(call, logic, &sources)) {
        key_ref destination = call_find_any(call, call->args[2]);
        store_combination(&destination, sources.longest, logic, BUFFER_ITEMS(&sources.slices, slice),
                          BUFFER_COUNT(&sources.slices, slice));
        store_keep_plain(&destination);
        reply_integer(call->reply, (int64_t)sources.longest);
    }
    buffer_free(&sources.slices);
    buffer_free(&sources.folded);
    buffer_free(&sources.repeated);
}

static size_t bitop_growth_bytes(const call *call) {
    size_t longest = 0;
    for (size_t at = 3; at < call->count; at++) {
        size_t length = string_length_at(call, call->args[at]);
        longest = MAX(longest, length);
    }
    return longest ? new_key_bytes(call->args[2]) + memory_footprint(longest) : 0;
}

static const command rows[] = {
    {"getbit", get_bit, .arity = 3, .keys = KEY_AT(1), .flags = READS | FAST, .summary = "Get one bit of a string."},
    {"setbit", set_bit, .arity = 4, .keys = KEY_AT(1), .flags = WRITES | GROWS | GROWS_TO_SIZE, .event = EVENT_SETBIT,
     .growth_bytes = setbit_growth_bytes, .summary = "Set or clear one bit of a string, and get what it was."},
    {"bitcount", bitcount, .arity = -2, .keys = KEY_AT(1), .flags = READS,
     .summary = "Count the set bits in a string, or in part of it."},
    {"bitpos", bitpos, .arity = -3, .keys = KEY_AT(1), .flags = READS,
     .summary = "Find the first set or clear bit of a string."},
    {"bitop", bitop, .arity = -4, .keys = KEYS_FROM(2), .key_use = {KEY_REPLACED, KEY_READ}, .flags = WRITES | GROWS,
     .event = EVENT_SET, .growth_bytes = bitop_growth_bytes,
     .summary = "Store a bitwise combination of strings, such as their AND."},
    {0},
};

const command_family bitmap_commands = {GROUP_BITMAP, rows};
