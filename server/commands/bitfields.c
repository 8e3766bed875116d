/* BITFIELD: integers of any width, at any bit of a string. */
#include "server/commands/data.h"
#include "server/commands/shared/bits.h"
#include "server/commands/substrings.h"
#include "server/dispatch/dispatcher.h"

/* Wide enough for the bytes that a field touches, and for any sum of a field and an argument. */
typedef __int128 wide;

enum { FIELD_LIMIT_BYTES = 9 };

typedef enum verb { GET, SET, INCRBY, OVERFLOW, VERB_COUNT } verb;
typedef enum overflow { WRAP, SATURATE, FAIL, OVERFLOW_COUNT } overflow;

typedef struct field {
    bool is_signed;
    int width;
    size_t offset;
} field;

/* One operation, and the parser's position. All operations are checked before the first one runs. */
typedef struct operation {
    size_t next_argument;
    verb verb;
    overflow overflow; /* lasts until the next OVERFLOW */
    field field;
    int64_t number;
} operation;

static size_t end_byte(field field) { return (field.offset + (size_t)field.width + 7) / 8; }

static int position_among(slice word, const char *const *words, int count) {
    int position = 0;
    while (position < count && !slice_is(word, words[position])) position++;
    return position;
}

/* These return an error, or NULL. */

static const char *parse_field(slice type, slice offset, field *parsed) {
    int64_t width;
    bool is_signed = byte_at(type, 0) == 'i';
    if ((!is_signed && byte_at(type, 0) != 'u') || !parse_integer(slice_after(type, 1), &width) || width < 1 ||
        width > (is_signed ? 64 : 63))
        return "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.";
    *parsed = (field){is_signed, (int)width};
    bool is_in_fields = byte_at(offset, 0) == '#';
    if (!parse_bit_offset(slice_after(offset, is_in_fields), is_in_fields ? parsed->width : 1, &parsed->offset))
        return BIT_OFFSET_ERROR;
    return NULL;
}

static const char *parse_next(const call *call, operation *operation) {
    static const char *const verbs[VERB_COUNT] = {"get", "set", "incrby", "overflow"};
    static const char *const overflows[OVERFLOW_COUNT] = {"wrap", "sat", "fail"};
    static const size_t word_counts[VERB_COUNT] = {3, 4, 4, 2};
    const slice *words = &call->args[operation->next_argument];
    verb verb = operation->verb = position_among(words[0], verbs, VERB_COUNT);
    if (verb == VERB_COUNT || (operation->next_argument += word_counts[verb]) > call->count) return "ERR syntax error";
    if (verb == OVERFLOW) {
        operation->overflow = position_among(words[1], overflows, OVERFLOW_COUNT);
        return operation->overflow == OVERFLOW_COUNT ? "ERR Invalid OVERFLOW type specified" : NULL;
    }
    const char *error = parse_field(words[1], words[2], &operation->field);
    if (error || verb == GET) return error;
    if (!parse_integer(words[3], &operation->number)) return "ERR value is not an integer or out of range";
    return end_byte(operation->field) > STRING_LIMIT_BYTES ? BIT_OFFSET_ERROR : NULL;
}

/* Sets `length` to the length that the writes need the string to have, or 0 if there are no writes. */
static const char *check_operations(const call *call, size_t *length) {
    *length = 0;
    for (operation each = {2}; each.next_argument < call->count;) {
        const char *error = parse_next(call, &each);
        if (error) return error;
        if (each.verb == SET || each.verb == INCRBY) *length = MAX(*length, end_byte(each.field));
    }
    return NULL;
}

static wide mask_of(field field) { return ((wide)1 << field.width) - 1; }

static wide least_of(field field) { return field.is_signed ? -((wide)1 << (field.width - 1)) : 0; }

static wide wrap(field field, wide value) { return ((value - least_of(field)) & mask_of(field)) + least_of(field); }

static wide bytes_around(slice string, field field) {
    wide bytes = 0;
    for (size_t at = field.offset / 8; at < end_byte(field); at++) bytes = bytes << 8 | byte_at(string, at);
    return bytes;
}

static size_t bits_behind(field field) { return end_byte(field) * 8 - field.offset - (size_t)field.width; }

static wide read_field(slice string, field field) {
    return wrap(field, bytes_around(string, field) >> bits_behind(field));
}

static void write_field(key_ref *key, field field, wide value) {
    wide bytes = bytes_around(key_ref_string(key), field) & ~(mask_of(field) << bits_behind(field));
    bytes |= (value & mask_of(field)) << bits_behind(field);
    char text[FIELD_LIMIT_BYTES];
    size_t length = end_byte(field) - field.offset / 8;
    for (size_t i = length; i-- > 0; bytes >>= 8) text[i] = (char)bytes;
    store_splice_string(key, field.offset / 8, (slice){text, length});
}

/* Returns false if the value does not fit and the operation is to fail. */
static bool compute_value(const operation *write, wide old, wide *value) {
    field field = write->field;
    wide least = least_of(field), most = least + mask_of(field);
    /* For an unsigned field, SET reads a negative number as a huge one. */
    wide wanted = write->verb == INCRBY ? old + write->number
                  : field.is_signed     ? (wide)write->number
                                        : (wide)(uint64_t)write->number;
    *value = write->overflow == SATURATE ? MIN(MAX(wanted, least), most) : wrap(field, wanted);
    return *value == wanted || write->overflow != FAIL;
}

/* If the string has just grown, a write raises its keyspace event even if it changes no bit. */
static void run_operation(call *call, key_ref *key, const operation *operation, bool has_grown) {
    wide old = read_field(key_ref_string(key), operation->field), value;
    if (operation->verb == GET) {
        reply_integer(call->reply, (int64_t)old);
    } else if (compute_value(operation, old, &value)) {
        if (value != old || has_grown) write_field(key, operation->field, value);
        reply_integer(call->reply, (int64_t)(operation->verb == SET ? old : value));
    } else {
        reply_null(call->reply);
    }
}

static void bitfield(call *call) {
    size_t length;
    const char *error = check_operations(call, &length);
    if (!error && length && !(call->known->row->flags & WRITES))
        error = "ERR BITFIELD_RO only supports the GET subcommand";
    if (error) {
        reply_error(call->reply, "%s", error);
        return;
    }
    key_ref key;
    if (length ? !call_find(call, call->args[1], TYPE_STRING, &key) : !call_find_part(call, call->args[1], &key))
        return;
    if (length) store_keep_plain(&key);
    bool grows = length > key_ref_string(&key).length;
    if (grows) store_splice_string(&key, length, SLICE(""));

    call_label(call, EVENT_SETBIT);
    size_t mark = reply_mark(call->reply), count = 0;
    for (operation each = {2}; each.next_argument < call->count;) {
        if (parse_next(call, &each) || each.verb == OVERFLOW) continue;
        run_operation(call, &key, &each, grows);
        count++;
    }
    reply_header_at(call->reply, mark, reply_array, count);
}

static size_t growth_bytes(const call *call) {
    size_t length;
    return check_operations(call, &length) || !length ? 0 : string_growth_bytes(call, call->args[1], length);
}

/* A BITFIELD with nothing but GET and OVERFLOW only reads. */
static unsigned bitfield_key_flags(const slice *args, size_t count) {
    for (size_t at = 2; at < count;) {
        size_t length = slice_is(args[at], "get") ? 3 : slice_is(args[at], "overflow") ? 2 : 0;
        if (!length || at + length > count) return KEY_READ_AND_UPDATED;
        at += length;
    }
    return KEY_READ;
}

static const command rows[] = {
    {"bitfield", bitfield, .arity = -2, .keys = KEY_AT(1), .key_use = {.narrow = bitfield_key_flags},
     .flags = WRITES | GROWS | GROWS_TO_SIZE, .growth_bytes = growth_bytes,
     .summary = "Get, set and increment integers of any width inside a string."},
    {"bitfield_ro", bitfield, .arity = -2, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get integers of any width from a string."},
    {0},
};

const command_family bitfield_commands = {GROUP_BITMAP, rows};
