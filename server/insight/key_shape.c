#include "server/insight/key_shape.h"

enum {
    READ_LIMIT_BYTES = 512, /* of a key */
    LONGEST_WORD_BYTES = 36,
    SHORTEST_HASH_BYTES = 8,
    RANDOM_CASE_CHANGES = 5,
    UUID_BYTES = 36,
};

static bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

static bool is_upper(char byte) { return byte >= 'A' && byte <= 'Z'; }

static bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }

static bool is_hex(char byte) { return is_digit(byte) || (byte >= 'a' && byte <= 'f') || (byte >= 'A' && byte <= 'F'); }

static bool is_in_word(char byte) { return is_lower(byte) || is_digit(byte) || is_upper(byte) || byte & 0x80; }

char key_shape_separator(slice name) {
    for (const char *each = ":/|._-"; name.length && *each; each++)
        if (memchr(name.data, *each, name.length)) return *each;
    return 0;
}

/* The length of the UTF-8 character of several bytes at the start, or 0 if it is malformed or a control character. */
static size_t wide_character_bytes(slice text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t length = bytes[0] < 0xc2 || bytes[0] > 0xf4 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (!length || length > text.length) return 0;
    uint32_t code = bytes[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    uint32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
    return code >= lowest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

/* The key up to the part in which it stops being text, since binary data may begin with printable bytes. */
static slice text_of(slice key) {
    slice read = slice_first(key, READ_LIMIT_BYTES);
    size_t end = 0;
    for (size_t step = 1; end < read.length && step; end += step) {
        unsigned char byte = (unsigned char)read.data[end];
        step = byte >= 0x80 ? wide_character_bytes(slice_after(read, end)) : byte >= ' ' && byte != 0x7f;
    }
    if (end == key.length) return key;
    char separator = key_shape_separator(slice_first(key, end));
    while (end && key.data[end - 1] != separator) end--;
    return slice_first(key, end);
}

static bool starts_with_uuid(slice text) {
    if (text.length < UUID_BYTES) return false;
    for (size_t i = 0; i < UUID_BYTES; i++)
        if (i == 8 || i == 13 || i == 18 || i == 23 ? text.data[i] != '-' : !is_hex(text.data[i])) return false;
    return true;
}

/* How much of a word is fixed: all of `page` and `i18n`, the letters of `user17`, and nothing of an ID. */
static size_t fixed_bytes(slice word) {
    if (word.length > LONGEST_WORD_BYTES) return 0;
    size_t digits = 0, hex = 0, case_changes = 0, stem = word.length;
    for (size_t i = 0; i < word.length; i++) {
        digits += is_digit(word.data[i]);
        hex += is_hex(word.data[i]);
        case_changes += i && is_upper(word.data[i]) && is_lower(word.data[i - 1]);
    }
    bool is_long = word.length >= SHORTEST_HASH_BYTES;
    if (case_changes >= RANDOM_CASE_CHANGES || (hex == word.length && is_long) || digits == word.length) return 0;
    while (is_digit(word.data[stem - 1])) stem--;
    if (digits > word.length - stem) return is_long || hex == word.length ? 0 : word.length;
    return digits && hex == word.length && stem > 1 ? 0 : stem;
}

/* The numbers of a date, an address or a decimal fraction make one variable part. So do a number and its sign. */
static size_t put_star(char *shape, size_t length) {
    if (length >= 2 && shape[length - 1] == '-' && shape[length - 2] == ':') length--;
    size_t end = length && (shape[length - 1] == '-' || shape[length - 1] == '.') ? length - 1 : length;
    if (end && shape[end - 1] == '*' && (end < 2 || shape[end - 2] != '\\')) return end;
    shape[length] = '*';
    return length + 1;
}

slice key_shape_of(slice key, char room[static SHAPE_LIMIT_BYTES]) {
    slice rest = text_of(key);
    bool is_cut = rest.length < key.length;
    size_t length = 0;
    while (rest.length && length + LONGEST_WORD_BYTES + 2 <= SHAPE_LIMIT_BYTES) {
        size_t taken = 0;
        while (taken < rest.length && is_in_word(rest.data[taken])) taken++;
        if (!taken) {
            char mark = rest.data[taken++];
            if (mark == '*' || mark == '?' || mark == '[' || mark == '\\') room[length++] = '\\';
            room[length++] = mark;
        } else if (starts_with_uuid(rest)) {
            taken = UUID_BYTES;
            length = put_star(room, length);
        } else {
            size_t fixed = fixed_bytes(slice_first(rest, taken));
            memcpy(room + length, rest.data, fixed);
            length = fixed < taken ? put_star(room, length + fixed) : length + fixed;
        }
        rest = slice_after(rest, taken);
    }
    return (slice){room, is_cut || rest.length ? put_star(room, length) : length};
}
