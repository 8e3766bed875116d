#include "server/store/compression/value_kind.h"

#include <endian.h>
#include <zdict.h>
#include <zstd.h>

typedef enum value_format { JSON, MARKUP, PICKLE, PHP, TEXT, BINARY, FORMAT_COUNT } value_format;

/* Short values are the many, so speed decides for them. Pages gain an eighth from a higher level, at which the longest
 * value takes two milliseconds. */
static const struct length_range {
    size_t limit_bytes;
    int level;
} ranges[] = {{4096, 3}, {SIZE_MAX, 6}};

_Static_assert(VALUE_KINDS == FORMAT_COUNT * COUNT_OF(ranges), "a kind is a format and a range");

/* A small dictionary means few values, which would not repay the 400 KB of tables that a level above 1 takes. */
enum { SMALL_DICTIONARY_BYTES = 32 * 1024 };

enum { INSPECTED_BYTES = 32, PICKLE_PROTOCOL_OPCODE = 0x80 };

/* zstd keeps the IDs below this for public dictionaries. */
enum { FIRST_PRIVATE_ID = 32768, ID_OFFSET = 4 };

static bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

static value_format format_of(slice value) {
    const uint8_t *bytes = (const uint8_t *)value.data;
    if (bytes[0] == PICKLE_PROTOCOL_OPCODE && bytes[1] >= 2 && bytes[1] <= 5) return PICKLE;
    bool is_php = bytes[1] == ':'; /* serialize() gives `a:2:{`, and a session `name|a:2:{` */
    for (size_t i = 0; i < INSPECTED_BYTES; i++) {
        if (bytes[i] < '\t' || (bytes[i] > '\r' && bytes[i] < ' ')) return BINARY;
        is_php |= bytes[i] == '|' && bytes[i + 2] == ':';
    }
    if (bytes[0] == '{' || bytes[0] == '[') return JSON;
    if (memchr(bytes, '<', 8)) return MARKUP; /* perhaps after blank lines */
    return is_php ? PHP : TEXT;
}

int value_kind_of(slice value) {
    int range = 0;
    while (value.length >= ranges[range].limit_bytes) range++;
    return range * FORMAT_COUNT + (int)format_of(value);
}

/* The prefix is the key's first word: `user` in `user:17`, and in Django's `:1:user:17`. */
size_t value_group_of(slice key, slice value) {
    key = slice_first(key, INSPECTED_BYTES);
    size_t at = 0, hash = (size_t)__builtin_clzll(value.length);
    while (at < key.length && !is_letter(key.data[at])) at++;
    for (; at < key.length && is_letter(key.data[at]); at++) hash = hash * 31 + (uint8_t)key.data[at];
    return hash % GROUPS_PER_KIND;
}

ZSTD_CDict *value_kind_prepare(int kind, slice dictionary) {
    int level = dictionary.length < SMALL_DICTIONARY_BYTES ? 1 : ranges[kind / FORMAT_COUNT].level;
    return ZSTD_createCDict(dictionary.data, dictionary.length, level);
}

void value_kind_mark_dictionary(char *dictionary, int kind) {
    uint32_t id = htole32(FIRST_PRIVATE_ID + (uint32_t)kind);
    memcpy(dictionary + ID_OFFSET, &id, sizeof id);
}

int value_kind_of_dictionary(slice dictionary) {
    return (int)((ZDICT_getDictID(dictionary.data, dictionary.length) - FIRST_PRIVATE_ID) % VALUE_KINDS);
}
