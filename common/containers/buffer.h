/* A growing run of bytes, or of items of one type. Zeroed, with a meter if it is to be counted, it is ready for use.
 * Growing may move the bytes. */
#pragma once

#include <stdarg.h>

#include "common/containers/slice.h"
#include "common/memory.h"

typedef struct buffer {
    char *data;
    size_t length, capacity;
    meter *meter;
} buffer;

void buffer_grow(buffer *buffer, size_t room);

/* Makes room for `count` more bytes and returns where they go. The caller adds what it wrote to the length. */
static inline char *buffer_reserve(buffer *buffer, size_t count) {
    if (buffer->capacity - buffer->length < count || !buffer->data) buffer_grow(buffer, count);
    return buffer->data + buffer->length;
}

/* Adds `count` bytes for the caller to fill. */
static inline void *buffer_extend(buffer *buffer, size_t count) {
    char *added = buffer_reserve(buffer, count);
    buffer->length += count;
    return added;
}

static inline void buffer_append(buffer *buffer, slice bytes) {
    slice_copy(buffer_extend(buffer, bytes.length), bytes);
}

static inline void buffer_append_byte(buffer *buffer, char byte) { *(char *)buffer_extend(buffer, 1) = byte; }

static inline slice buffer_slice(const buffer *buffer) {
    return (slice){buffer->data ? buffer->data : "", buffer->length};
}

void buffer_print(buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_print_list(buffer *buffer, const char *format, va_list arguments);

/* The bytes with a NUL after them, for a library that wants a C string. The length stays as it is. */
const char *buffer_text(buffer *buffer);

void buffer_insert(buffer *buffer, size_t offset, slice bytes);
void buffer_remove_first(buffer *buffer, size_t count);

/* Gives back the memory beyond its length. */
void buffer_shrink(buffer *buffer);

/* Empties the buffer, keeping its memory unless one large use has left it oversized. */
void buffer_clear(buffer *buffer);

/* Empties the buffer and frees its memory. It can be used again. */
void buffer_free(buffer *buffer);

#define BUFFER_PUSH(buffer, type) ((type *)buffer_extend((buffer), sizeof(type)))
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->length / sizeof(type))
