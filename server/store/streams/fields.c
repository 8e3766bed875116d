#include "server/store/streams/fields.h"

void fields_append_count(buffer *packed, size_t count) {
    packed->length = (size_t)(varint_put(buffer_reserve(packed, VARINT_BYTES), count) - packed->data);
}

void fields_append_name(buffer *packed, slice name) {
    char *end = slice_copy_short(varint_put(buffer_reserve(packed, VARINT_BYTES + name.length), name.length), name);
    packed->length = (size_t)(end - packed->data);
}

void fields_append_integer(buffer *packed, int64_t value) {
    packed->length = (size_t)(fields_put_integer(buffer_reserve(packed, VALUE_OVERHEAD_BYTES), value) - packed->data);
}

void fields_append_value(buffer *packed, slice value) {
    char *end = fields_put_value(buffer_reserve(packed, VALUE_OVERHEAD_BYTES + value.length), value);
    packed->length = (size_t)(end - packed->data);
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
    int64_t integer;
    slice taken;
    for (size_t i = 0; i < count; i++)
        if (!fields_take_name(&fields, &taken) || !fields_take_text_or_integer(&fields, &taken, &integer)) return false;
    return count && !fields.names.length && !fields.values.length;
}
