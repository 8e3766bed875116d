/* A cell is a string or a score, packed. Its first byte says how:
 *
 *     0 to 223    a string of that length follows
 *     224 to 231  an integer of one to eight bytes follows: a score, or a string that is its canonical decimal form
 *     232         a double follows
 *     233         a length in two bytes follows, and then the string
 *     234         a byte of the string's hash follows, and a pointer to it; only large collections have these
 *     235         a deadline in six bytes follows, and then another cell: the value of a hash's field that expires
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

/* A cell that has not been written yet: its first bytes, and then a string that it borrows. Zeroed, it takes no
 * bytes. */
typedef struct cell {
    uint8_t head[DEADLINE_PREFIX_BYTES + OUTSIDE_CELL_BYTES], head_bytes;
    slice tail;
} cell;

static inline cell cell_of_integer(int64_t value) {
    unsigned bytes = (unsigned)(64 - __builtin_clrsbll(value) + 7) / 8;
    cell made = {{(uint8_t)(CELL_INTEGER + bytes - 1)}, (uint8_t)(1 + bytes)};
    for (unsigned i = 0; i < bytes; i++) made.head[1 + i] = (uint8_t)((uint64_t)value >> 8 * i);
    return made;
}

/* For text of under 64 KB. */
static inline cell cell_of_text(slice text) {
    int64_t integer;
    if (text.length && *text.data <= '9' && parse_integer(text, &integer)) return cell_of_integer(integer);
    if (text.length < CELL_INTEGER) return (cell){{(uint8_t)text.length}, 1, text};
    return (cell){{CELL_LONG, (uint8_t)text.length, (uint8_t)(text.length >> 8)}, 3, text};
}

cell cell_of_score(double score);

/* A cell that points to a separate copy of the text, which lives until cell_release. */
cell cell_outside(slice text, uint8_t fingerprint, meter *meter);

/* Puts a deadline in front of the cell, unless it is NEVER. */
static inline void cell_add_deadline(cell *cell, int64_t deadline_ms) {
    if (deadline_ms == NEVER) return;
    memmove(cell->head + DEADLINE_PREFIX_BYTES, cell->head, OUTSIDE_CELL_BYTES);
    cell->head[0] = CELL_DEADLINE;
    deadline_pack(cell->head + 1, deadline_ms);
    cell->head_bytes += DEADLINE_PREFIX_BYTES;
}

static inline size_t cell_size(const cell *cell) { return cell->head_bytes + cell->tail.length; }

static inline char *cell_write(char *at, const cell *cell) {
    return slice_copy(slice_copy(at, (slice){(const char *)cell->head, cell->head_bytes}), cell->tail);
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
        return first == CELL_LONG ? at + 3 + ((uint8_t)at[1] | (uint8_t)at[2] << 8) : at + OUTSIDE_CELL_BYTES;
    }
}

static inline size_t cell_prefix_bytes(const char *at) {
    return (uint8_t)*at == CELL_DEADLINE ? DEADLINE_PREFIX_BYTES : 0;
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
    double score;
    memcpy(&score, at + 1, sizeof score);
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
