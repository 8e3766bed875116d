/* A view of bytes that something else owns. It may hold any byte, and is not NUL-terminated. */
#pragma once

#include <string.h>

#include "common/basics.h"

typedef struct slice {
    const char *data;
    size_t length;
} slice;

#define SLICE(literal) ((slice){"" literal, sizeof(literal) - 1})

/* The arguments of "%.*s". Quoting a user's bytes in a message takes no more than their start. */
enum { SLICE_QUOTE_BYTES = 128 };
#define SLICE_QUOTE(bytes) (int)MIN((bytes).length, SLICE_QUOTE_BYTES), (bytes).data

static inline slice slice_of(const char *text) { return (slice){text, strlen(text)}; }

static inline slice slice_after(slice bytes, size_t count) { return (slice){bytes.data + count, bytes.length - count}; }

static inline slice slice_first(slice bytes, size_t count) { return (slice){bytes.data, MIN(count, bytes.length)}; }

static inline bool slice_equals(slice a, slice b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_starts_with(slice bytes, slice start) {
    return slice_equals(slice_first(bytes, start.length), start);
}

/* Takes the bytes before the first of the separators off `rest`, and drops that separator. Without one it takes all. */
static inline slice slice_take_until(slice *rest, slice separators) {
    size_t length = 0;
    while (length < rest->length && !memchr(separators.data, rest->data[length], separators.length)) length++;
    slice taken = slice_first(*rest, length);
    *rest = slice_after(*rest, MIN(length + 1, rest->length));
    return taken;
}

static inline slice slice_without_byte_order_mark(slice text) {
    const slice mark = SLICE("\xef\xbb\xbf");
    return slice_starts_with(text, mark) ? slice_after(text, mark.length) : text;
}

/* As memcmp, with a prefix before the longer string. */
static inline int slice_compare(slice a, slice b) {
    int order = a.length && b.length ? memcmp(a.data, b.data, MIN(a.length, b.length)) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static inline char ascii_lower(char letter) { return letter >= 'A' && letter <= 'Z' ? (char)(letter | 0x20) : letter; }

/* Copies the bytes in lower case, and returns the copy. */
static inline slice slice_to_lower(char *destination, slice bytes) {
    for (size_t i = 0; i < bytes.length; i++) destination[i] = ascii_lower(bytes.data[i]);
    return (slice){destination, bytes.length};
}

/* Whether the bytes spell a lower-case word, in any letter case. */
static inline bool slice_is(slice bytes, const char *word) {
    if (bytes.length != strlen(word)) return false;
    for (size_t i = 0; i < bytes.length; i++)
        if (ascii_lower(bytes.data[i]) != word[i]) return false;
    return true;
}

/* Copies the bytes out and returns the end of the copy. */
static inline char *slice_copy(char *destination, slice bytes) {
    if (bytes.length) memcpy(destination, bytes.data, bytes.length);
    return destination + bytes.length;
}
