/* A cell is a string or a score, packed. Its first byte says how:
 *
 *     0 to 223    a string of that length follows
 *     224 to 231  an integer of one to eight bytes follows: a score, or a string that is its canonical decimal form
 *     232         a double follows
 *     233         a length in two bytes follows, and then the string
 *     234         a byte of the string's hash follows, and a pointer to it; only large collections have these
 *
 * A string has just one encoding in a given collection, so a search compares bytes and decodes nothing. */
#pragma once

#include "common/memory.h"
#include "common/number.h"

enum {
    CELL_INTEGER = 224,
    CELL_DOUBLE = 232,
    CELL_LONG = 233,
    CELL_OUTSIDE = 234,
    OUTSIDE_CELL_BYTES = 2 + sizeof(void *),
};

/* A cell that has not been written yet: its first bytes, and then a string that it borrows. Zeroed, it takes no
 * bytes. */
typedef struct cell {
    uint8_t head[OUTSIDE_CELL_BYTES], head_bytes;
    slice tail;
} cell;

/* For text of under 64 KB. */
cell cell_of_text(slice text);
cell cell_of_score(double score);

/* A cell that points to a separate copy of the text, which lives until cell_release. */
cell cell_outside(slice text, uint8_t fingerprint, meter *meter);

static inline size_t cell_size(const cell *cell) { return cell->head_bytes + cell->tail.length; }

static inline char *cell_write(char *at, const cell *cell) {
    return slice_copy(slice_copy(at, (slice){(const char *)cell->head, cell->head_bytes}), cell->tail);
}

/* The rest are for cells that have been written. */

static inline bool cell_is_integer(const char *at) {
    return (uint8_t)*at >= CELL_INTEGER && (uint8_t)*at < CELL_DOUBLE;
}

static inline const char *cell_end(const char *at) {
    uint8_t first = (uint8_t)*at;
    if (first < CELL_INTEGER) return at + 1 + first;
    if (first < CELL_DOUBLE) return at + 2 + (first - CELL_INTEGER);
    if (first == CELL_DOUBLE) return at + 1 + sizeof(double);
    return first == CELL_LONG ? at + 3 + ((uint8_t)at[1] | (uint8_t)at[2] << 8) : at + OUTSIDE_CELL_BYTES;
}

int64_t cell_integer(const char *at);
double cell_score(const char *at);

/* The string in a cell. An integer is formatted into `digits`. */
slice cell_text(const char *at, char digits[static INTEGER_TEXT_BYTES]);

/* Frees the string that the cell points to, if it does. */
void cell_release(const char *at, meter *meter);

/* The block that the cell points to, or NULL; and memory_relocate for that block. */
const void *cell_outside_block(const char *at);
void cell_relocate(char *at);
