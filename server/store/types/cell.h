/* A cell is a string or a score, packed. Its first byte says how:
 *
 *     0 to 223    a string of that length follows
 *     224 to 231  an integer of one to eight bytes follows: a score, or a string that is its canonical decimal form
 *     232         a double follows
 *     233         a length in two bytes follows, and then the string
 *     234         a byte of the string's hash follows, and a pointer to it; only large collections have these
 *     235         a deadline in six bytes follows, and then another cell: the value of a hash's field that expires
 *     236         like 233, but the string is the compressed value of a hash's field. Outside, such a value has
 *                 COMPRESSED_MARK in place of a byte of its hash.
 *
 * A string has just one encoding in a given collection, so a search compares bytes and decodes nothing. */
#pragma once

#include <endian.h>

#include "common/memory.h"
#include "common/number.h"

enum {
    CELL_INTEGER = 224,
    CELL_DOUBLE = 232,
    CELL_LONG = 233,
    CELL_OUTSIDE = 234,
    CELL_DEADLINE = 235,
    CELL_COMPRESSED = 236,
    COMPRESSED_MARK = 1,
    OUTSIDE_CELL_BYTES = 2 + sizeof(void *),
    PACKED_DEADLINE_BYTES = 6,
    DEADLINE_PREFIX_BYTES = 1 + PACKED_DEADLINE_BYTES,
};

static inline void deadline_pack(void *at, int64_t deadline_ms) {
    memcpy(at, &(uint64_t){htole64((uint64_t)deadline_ms)}, PACKED_DEADLINE_BYTES);
}

static inline int64_t deadline_unpack(const char *at) {
    uint32_t low;
    uint16_t high;
    memcpy(&low, at, sizeof low);
    memcpy(&high, at + sizeof low, sizeof high);
    return (int64_t)le16toh(high) << 32 | le32toh(low);
}

/* A cell that has not been written yet. Zeroed, it takes no bytes. Its parts are numbers and not an array of bytes, so
 * that they stay in registers: the CPU stalls on a wide load of bytes that have just been stored one by one. */
typedef struct cell {
    uint8_t first;
    uint8_t head_bytes;  /* the first byte, and those of `number` */
    uint8_t fingerprint; /* of a string that lies outside */
    bool has_deadline;
    uint64_t number; /* an integer, a double's bits, a length or an address */
    int64_t deadline_ms;
    slice tail; /* a string that it borrows */
} cell;

static inline cell cell_of_integer(int64_t value) {
    unsigned bytes = (unsigned)(64 - __builtin_clrsbll(value) + 7) / 8;
    return (cell){(uint8_t)(CELL_INTEGER + bytes - 1), (uint8_t)(1 + bytes), .number = (uint64_t)value};
}

/* For text of under 64 KB. */
static inline cell cell_of_text(slice text) {
    int64_t integer;
    if (text.length && *text.data <= '9' && parse_integer(text, &integer)) return cell_of_integer(integer);
    if (text.length < CELL_INTEGER) return (cell){(uint8_t)text.length, 1, .tail = text};
    return (cell){CELL_LONG, 3, .number = text.length, .tail = text};
}

static inline cell cell_of_compressed(slice bytes) {
    return (cell){CELL_COMPRESSED, 3, .number = bytes.length, .tail = bytes};
}

static inline cell cell_of_score(double score) {
    uint64_t bits;
    memcpy(&bits, &score, sizeof bits);
    bool is_negative_zero = bits == UINT64_C(1) << 63;
    if (score < 0x1p53 && score > -0x1p53 && score == (double)(int64_t)score && !is_negative_zero)
        return cell_of_integer((int64_t)score);
    return (cell){CELL_DOUBLE, 1 + sizeof score, .number = bits};
}

static inline cell cell_pointing_to(const void *outside, uint8_t fingerprint) {
    return (cell){CELL_OUTSIDE, OUTSIDE_CELL_BYTES, fingerprint, .number = (uintptr_t)outside};
}

/* A cell that points to a separate copy of the text, which lives until cell_release. */
const void *cell_copy_outside(slice text, meter *meter);
static inline cell cell_outside(slice text, uint8_t fingerprint, meter *meter) {
    return cell_pointing_to(cell_copy_outside(text, meter), fingerprint);
}

static inline bool cell_holds_integer(const cell *cell) {
    return cell->first >= CELL_INTEGER && cell->first < CELL_DOUBLE;
}

/* Puts a deadline in front of the cell, unless it is NEVER. */
static inline void cell_add_deadline(cell *cell, int64_t deadline_ms) {
    cell->has_deadline = deadline_ms != NEVER;
    cell->deadline_ms = deadline_ms;
}

static inline size_t cell_size(const cell *cell) {
    return (cell->has_deadline ? DEADLINE_PREFIX_BYTES : 0) + (size_t)cell->head_bytes + cell->tail.length;
}

/* Writes a number's lowest one to eight bytes, with stores that may overlap. */
static inline void write_low_bytes(char *at, uint64_t number, size_t count) {
    if (count >= sizeof(uint32_t)) {
        size_t rest = count - sizeof(uint32_t);
        memcpy(at, &(uint32_t){htole32((uint32_t)number)}, sizeof(uint32_t));
        memcpy(at + rest, &(uint32_t){htole32((uint32_t)(number >> 8 * rest))}, sizeof(uint32_t));
    } else {
        at[0] = (char)number;
        at[count / 2] = (char)(number >> 8 * (count / 2));
        at[count - 1] = (char)(number >> 8 * (count - 1));
    }
}

static inline __attribute__((always_inline)) char *cell_write(char *at, const cell *cell) {
    if (cell->has_deadline) {
        *at = (char)CELL_DEADLINE;
        deadline_pack(at + 1, cell->deadline_ms);
        at += DEADLINE_PREFIX_BYTES;
    }
    if (cell->head_bytes) *at = (char)cell->first;
    if (cell->first == CELL_OUTSIDE) {
        at[1] = (char)cell->fingerprint;
        memcpy(at + 2, &(uintptr_t){(uintptr_t)cell->number}, sizeof(uintptr_t));
    } else if (cell->head_bytes > 1) {
        write_low_bytes(at + 1, cell->number, cell->head_bytes - 1U);
    }
    return slice_copy(at + cell->head_bytes, cell->tail);
}

/* The rest are for cells that have been written. */

static inline bool cell_is_integer(const char *at) {
    return (uint8_t)*at >= CELL_INTEGER && (uint8_t)*at < CELL_DOUBLE;
}

static inline const char *cell_end(const char *at) {
    for (;; at += DEADLINE_PREFIX_BYTES) {
        uint8_t first = (uint8_t)*at;
        if (first < CELL_INTEGER) return at + 1 + first;
        if (first < CELL_DOUBLE) return at + 2 + (first - CELL_INTEGER);
        if (first == CELL_DOUBLE) return at + 1 + sizeof(double);
        if (first == CELL_DEADLINE) continue;
        return first != CELL_OUTSIDE ? at + 3 + ((uint8_t)at[1] | (uint8_t)at[2] << 8) : at + OUTSIDE_CELL_BYTES;
    }
}

static inline size_t cell_prefix_bytes(const char *at) {
    return (uint8_t)*at == CELL_DEADLINE ? DEADLINE_PREFIX_BYTES : 0;
}

/* For the value of a hash's field, behind any deadline. */
static inline bool cell_is_compressed(const char *at) {
    return (uint8_t)*at >= CELL_OUTSIDE && ((uint8_t)*at == CELL_COMPRESSED || at[1] == COMPRESSED_MARK);
}

/* NEVER if the cell has no deadline. */
static inline int64_t cell_deadline_ms(const char *at) {
    return cell_prefix_bytes(at) ? deadline_unpack(at + 1) : NEVER;
}

/* Timestamps and positions have four bytes or more, and take two loads that may overlap. */
static inline int64_t cell_integer(const char *at) {
    size_t size = (size_t)(uint8_t)*at - CELL_INTEGER + 1;
    if (size >= sizeof(uint32_t)) {
        uint32_t low, high;
        memcpy(&low, at + 1, sizeof low);
        memcpy(&high, at + 1 + size - sizeof high, sizeof high);
        return (int64_t)((uint64_t)(int32_t)le32toh(high) << 8 * (size - sizeof high) | le32toh(low));
    }
    const char *byte = at + size;
    int64_t value = (uint8_t)*byte - (*byte & 0x80 ? 256 : 0);
    while (--byte > at) value = value * 256 + (uint8_t)*byte;
    return value;
}

static inline double cell_score(const char *at) {
    if (cell_is_integer(at)) return (double)cell_integer(at);
    uint64_t bits;
    double score;
    memcpy(&bits, at + 1, sizeof bits);
    memcpy(&score, &(uint64_t){le64toh(bits)}, sizeof score);
    return score;
}

slice cell_other_text(const char *at, char digits[static INTEGER_TEXT_BYTES]);

/* The string in a cell that has no deadline in front. An integer is formatted into `digits`. */
static inline slice cell_text(const char *at, char digits[static INTEGER_TEXT_BYTES]) {
    return (uint8_t)*at < CELL_INTEGER ? (slice){at + 1, (uint8_t)*at} : cell_other_text(at, digits);
}

/* Frees the string that the cell points to, if it does. */
void cell_release(const char *at, meter *meter);

/* Makes the cell point to a copy of its string, if it points to one. */
void cell_duplicate(char *at, meter *meter);

/* For a string of at least eight bytes that two cells point to. Once the first has been duplicated into `copy`,
 * cell_forward leaves the copy's address in the original string. cell_follow makes a copy of the second cell point
 * there too, and mends the original, which nothing may read in between. */
void cell_forward(const char *original, const char *copy);
void cell_follow(char *at);

/* The memory of the string that the cell points to, or 0. */
size_t cell_outside_bytes(const char *at);

/* The block that the cell points to, or NULL; and memory_relocate for that block. */
const void *cell_outside_block(const char *at);
void cell_relocate(char *at);
