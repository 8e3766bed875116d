/* The fields of a stream's entry, packed. The names are apart from the values, so that entries can share them. Records
 * and files hold this form too, so it must not change.
 *
 *     names   the number of fields | a name's length, its bytes | ...
 *     values  twice a value's length, its bytes | ...
 *
 * The numbers are varints. A value that is the canonical decimal form of an integer is only an odd varint. */
#pragma once

#include <stdlib.h>

#include "common/containers/buffer.h"
#include "common/containers/short_copy.h"
#include "common/number.h"
#include "proto/record.h"

/* The most that an entry's names and values may take together. Its node then still fits into a record. */
#define ENTRY_LIMIT_BYTES (STRING_LIMIT_BYTES - KIB)

enum { VARINT_BYTES = 10 };

/* Seven bits to a byte, the lowest first. The top bit says that more follow. */
static inline char *varint_put(char *end, uint64_t number) {
    for (; number >= 0x80; number >>= 7) *end++ = (char)(number | 0x80);
    *end++ = (char)number;
    return end;
}

/* The functions that take something off `rest` return false if it is not there. */
static inline bool varint_take(slice *rest, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; rest->length && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*rest->data;
        *rest = slice_after(*rest, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static inline bool bytes_take(slice *rest, uint64_t length, slice *taken) {
    *taken = slice_first(*rest, length);
    *rest = slice_after(*rest, taken->length);
    return taken->length == length;
}

typedef struct packed_fields {
    slice names, values;
} packed_fields;

/* These write a value, and return its end. They need this much room beyond a text's bytes. */
enum { VALUE_OVERHEAD_BYTES = 1 + INTEGER_TEXT_BYTES };

/* An integer's varint holds its magnitude, its sign, and the bit that marks it. */
static inline char *fields_put_integer(char *end, int64_t value) {
    const int64_t limit = INT64_C(1) << 62;
    if (value < limit && value > -limit) return varint_put(end, (uint64_t)llabs(value) << 2 | (value < 0 ? 3 : 1));
    char digits[INTEGER_TEXT_BYTES];
    slice text = format_integer(digits, value);
    return slice_copy(varint_put(end, text.length << 1), text);
}

static inline char *fields_put_value(char *end, slice value) {
    int64_t integer;
    bool is_integer = value.length && *value.data <= '9' && parse_integer(value, &integer);
    return is_integer ? fields_put_integer(end, integer) : slice_copy_short(varint_put(end, value.length << 1), value);
}

/* To pack an entry, append the count, then all names, then all values. */
void fields_append_count(buffer *packed, size_t count);
void fields_append_name(buffer *packed, slice name);
void fields_append_value(buffer *packed, slice value);
void fields_append_integer(buffer *packed, int64_t value);

/* Packs `count` names, each followed by its value, into the empty buffer. */
packed_fields fields_pack(buffer *packed, const slice *pairs, size_t count);

/* For input from outside: whether there is at least one field, a value for each name, and nothing else. */
bool fields_are_valid(packed_fields fields);

/* To read the fields, take the count, and then a name and a value in turn. */
static inline size_t fields_take_count(packed_fields *rest) {
    uint64_t count;
    return varint_take(&rest->names, &count) ? count : 0;
}

static inline bool fields_take_name(packed_fields *rest, slice *name) {
    uint64_t length;
    bool has_length = varint_take(&rest->names, &length);
    return bytes_take(&rest->names, length, name) && has_length;
}

/* For an integer, `text->data` is NULL. */
static inline bool fields_take_text_or_integer(packed_fields *rest, slice *text, int64_t *integer) {
    uint64_t tag;
    bool has_tag = varint_take(&rest->values, &tag);
    *integer = tag & 2 ? -(int64_t)(tag >> 2) : (int64_t)(tag >> 2);
    *text = (slice){0};
    return (tag & 1 || bytes_take(&rest->values, tag >> 1, text)) && has_tag;
}

/* An integer is written into `digits`. */
static inline bool fields_take_value(packed_fields *rest, slice *value, char digits[static INTEGER_TEXT_BYTES]) {
    int64_t integer;
    bool is_taken = fields_take_text_or_integer(rest, value, &integer);
    if (!value->data) *value = format_integer(digits, integer);
    return is_taken;
}
