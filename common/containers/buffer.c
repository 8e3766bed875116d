/* Grows and shrinks buffers. */
#include "common/containers/buffer.h"

enum { SMALLEST_BYTES = 64, KEPT_BYTES = 256 * KIB };

void buffer_grow(buffer *buffer, size_t room) {
    size_t needed = MAX(buffer->length + room, SMALLEST_BYTES);
    size_t ample = buffer->capacity + (buffer->capacity < MIB ? buffer->capacity : buffer->capacity / 4);
    size_t capacity = memory_footprint(MAX(needed, ample));
    buffer->data = memory_resize(buffer->meter, buffer->data, buffer->capacity, capacity);
    buffer->capacity = capacity;
}

const char *buffer_text(buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void buffer_insert(buffer *buffer, size_t offset, slice bytes) {
    size_t moved = buffer->length - offset;
    buffer_extend(buffer, bytes.length);
    memmove(buffer->data + offset + bytes.length, buffer->data + offset, moved);
    slice_copy(buffer->data + offset, bytes);
}

void buffer_remove_first(buffer *buffer, size_t count) {
    if (!count) return;
    buffer->length -= count;
    memmove(buffer->data, buffer->data + count, buffer->length);
}

void buffer_shrink(buffer *buffer) {
    size_t capacity = memory_footprint(MAX(buffer->length, SMALLEST_BYTES));
    buffer->data = memory_resize(buffer->meter, buffer->data, buffer->capacity, capacity);
    buffer->capacity = capacity;
}

void buffer_clear(buffer *buffer) {
    buffer->length = 0;
    if (buffer->capacity > KEPT_BYTES) buffer_free(buffer);
}

void buffer_free(buffer *buffer) {
    memory_free(buffer->meter, buffer->data, buffer->capacity);
    *buffer = (struct buffer){.meter = buffer->meter};
}
