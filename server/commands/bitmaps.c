/* Single bits of a string, counts and searches over them, and logic between strings. */
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/bits.h"
#include "server/commands/substrings.h"
#include "server/dispatch/command_memory.h"

/* The baseline of x86-64 has no instruction that counts bits, so the loader picks one of two builds. */
#ifdef __x86_64__
#define WITH_POPCOUNT __attribute__((target_clones("popcnt", "default")))
#else
#define WITH_POPCOUNT
#endif

enum { WORD_BYTES = sizeof(uint64_t) };

static uint64_t word_at(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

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
    if (call_bit_offset(call, &offset) && call_find(call, call->args[1], TYPE_STRING, &key))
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

WITH_POPCOUNT static int64_t count_set_bits(slice string, bit_span span) {
    int64_t count = 0;
    size_t at = span.start;
    for (; at < span.end && at % 8; at++) count += bit_at(string, at);
    for (; at + 64 <= span.end; at += 64) count += __builtin_popcountll(word_at(string.data + at / 8));
    for (; at < span.end; at++) count += bit_at(string, at);
    return count;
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
        !call_unit(call, 4, &unit_bits) || !call_find(call, call->args[1], TYPE_STRING, &key))
        return;
    slice string = key_ref_string(&key);
    bool is_reversed = range.first < 0 && range.first > range.last;
    reply_integer(call->reply, is_reversed ? 0 : count_set_bits(string, span_of(string, range, unit_bits)));
}

/* The position of the first such bit, or the end of the span if there is none. */
static size_t find_bit(slice string, bit_span span, bool bit) {
    uint64_t without_it = bit ? 0 : UINT64_MAX;
    size_t at = span.start;
    for (; at < span.end && at % 8; at++)
        if (bit_at(string, at) == bit) return at;
    while (at + 64 <= span.end && word_at(string.data + at / 8) == without_it) at += 64;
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
        !call_optional_index(call, 4, &range.last) || !call_find(call, call->args[1], TYPE_STRING, &key))
        return;
    slice string = key_ref_string(&key);
    if (key.entry)
        reply_integer(call->reply, position_of(string, span_of(string, range, unit_bits), bit, call->count > 4));
    else
        reply_integer(call->reply, bit ? -1 : 0);
}

/* Only the first four are applied to words. The others are built from those. */
typedef enum logic { AND, OR, XOR, NOT, ONE, ANDOR, DIFF, DIFF1, LOGIC_COUNT } logic;

static const struct {
    const char *word, *title;
} logic_names[LOGIC_COUNT] = {
    {"and"}, {"or"}, {"xor"}, {"not"}, {"one"}, {"andor", "ANDOR"}, {"diff", "DIFF"}, {"diff1", "DIFF1"},
};

/* Whether it sets the first source against the OR of the others. */
static bool singles_out_first(logic logic) { return logic >= ANDOR; }

static uint64_t apply_logic(logic logic, uint64_t so_far, uint64_t next) {
    return logic == AND ? so_far & next : logic == OR ? so_far | next : logic == XOR ? so_far ^ next : ~next;
}

/* The shorter of the two counts as padded with zeros. */
static void combine(buffer *result, logic logic, slice source) {
    if (logic == AND && source.length < result->length)
        memset(result->data + source.length, 0, result->length - source.length);
    size_t added = source.length - MIN(source.length, result->length), at = 0;
    memset(buffer_extend(result, added), 0, added);
    char *bytes = result->data;
    for (; at + WORD_BYTES <= source.length; at += WORD_BYTES) {
        uint64_t word = apply_logic(logic, word_at(bytes + at), word_at(source.data + at));
        memcpy(bytes + at, &word, sizeof word);
    }
    for (; at < source.length; at++) bytes[at] = (char)apply_logic(logic, (uint8_t)bytes[at], byte_at(source, at));
}

/* `result` collects the bits of any source, and `repeated` those of more than one. */
static void count_bits_in(buffer *result, buffer *repeated, slice source) {
    combine(repeated, OR, source);
    combine(repeated, AND, buffer_slice(result));
    combine(result, OR, source);
}

/* `result` holds the OR of the other sources. XOR with `first` turns their AND with it into what only it has, and their
 * OR with it into what only they have. */
static void combine_with_first(buffer *result, logic logic, slice first) {
    combine(result, logic == DIFF1 ? OR : AND, first);
    if (logic != ANDOR) combine(result, XOR, first);
}

static bool combine_sources(call *call, logic logic, buffer *result) {
    buffer repeated = {.meter = result->meter};
    slice first = {0};
    size_t at = 3;
    for (key_ref key; at < call->count && call_find_to_read(call, call->args[at], TYPE_STRING, &key); at++) {
        slice source = key_ref_string(&key);
        if (logic == ONE)
            count_bits_in(result, &repeated, source);
        else if (singles_out_first(logic) && at == 3)
            first = source;
        else
            combine(result, singles_out_first(logic) || (at == 3 && logic != NOT) ? OR : logic, source);
    }
    if (logic == ONE) combine(result, XOR, buffer_slice(&repeated));
    if (singles_out_first(logic)) combine_with_first(result, logic, first);
    buffer_free(&repeated);
    return at == call->count;
}

static void bitop(call *call) {
    logic logic = AND;
    while (logic < LOGIC_COUNT && !slice_is(call->args[1], logic_names[logic].word)) logic++;
    buffer result = {.meter = call->reply->bytes.meter};
    if (logic == LOGIC_COUNT) {
        call_syntax_error(call);
    } else if (logic == NOT && call->count != 4) {
        reply_error(call->reply, "ERR BITOP NOT must be called with a single source key.");
    } else if (singles_out_first(logic) && call->count == 4) {
        reply_error(call->reply, "ERR BITOP %s must be called with at least two source keys.",
                    logic_names[logic].title);
    } else if (combine_sources(call, logic, &result)) {
        key_ref destination = call_find_any(call, call->args[2]);
        if (result.length)
            store_put_string(&destination, buffer_slice(&result), NEVER);
        else if (destination.entry)
            store_delete(&destination, DELETED_BY_COMMAND);
        reply_integer(call->reply, (int64_t)result.length);
    }
    buffer_free(&result);
}

static size_t bitop_growth_bytes(const call *call) {
    size_t longest = 0;
    for (size_t at = 3; at < call->count; at++) {
        size_t length = string_held_at(call, call->args[at]).length;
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
