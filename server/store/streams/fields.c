#include "server/store/streams/fields.h"

#include <stdlib.h>

/* An integer's varint holds its magnitude, its sign, and the bit that marks it. */
#define MAGNITUDE_LIMIT (INT64_C(1) << 62)

static inline void append_tagged(buffer *packed, uint64_t tag, slice bytes) {
    char *end = slice_copy(varint_put(buffer_reserve(packed, VARINT_BYTES + bytes.length), tag), bytes);
    packed->length = (size_t)(end - packed->data);
}

void fields_append_count(buffer *packed, size_t count) { append_tagged(packed, count, SLICE("")); }

void fields_append_name(buffer *packed, slice name) { append_tagged(packed, name.length, name); }

void fields_append_value(buffer *packed, slice value) {
    int64_t integer;
    if (parse_integer(value, &integer) && integer < MAGNITUDE_LIMIT && integer > -MAGNITUDE_LIMIT)
        append_tagged(packed, (uint64_t)llabs(integer) << 2 | (integer < 0 ? 3 : 1), SLICE(""));
    else
        append_tagged(packed, value.length << 1, value);
}

packed_fields fields_pack(buffer *packed, const slice *pairs, size_t count) {
    fields_append_count(packed, count);
    for (size_t i = 0; i < count; i++) fields_append_name(packed, pairs[2 * i]);
    size_t names_bytes = packed->length;
    for (size_t i = 0; i < count; i++) fields_append_value(packed, pairs[2 * i + 1]);
    return (packed_fields){{packed->data, names_bytes}, slice_after(buffer_slice(packed), names_bytes)};
}

bool fields_are_valid(packed_fields fields) {
    if (fields.names.length + fields.values.length > ENTRY_LIMIT_BYTES) return false;
    size_t count = fields_take_count(&fields);
    char digits[INTEGER_TEXT_BYTES];
    slice taken;
    for (size_t i = 0; i < count; i++)
        if (!fields_take_name(&fields, &taken) || !fields_take_value(&fields, &taken, digits)) return false;
    return count && !fields.names.length && !fields.values.length;
}
