/* Writes the cells of cell.h straight to where they belong, for loops in which making a `cell` first would cost more
 * than all else. Each function returns the end of what it wrote, and may overwrite up to nine bytes from its start. */
#pragma once

#include <math.h>

#include "common/containers/short_copy.h"
#include "server/store/types/cell.h"

static inline char *cell_put_integer(char *at, int64_t value) {
    unsigned bytes = (unsigned)(64 - __builtin_clrsbll(value) + 7) / 8;
    *at = (char)(CELL_INTEGER + bytes - 1);
    memcpy(at + 1, &(uint64_t){htole64((uint64_t)value)}, sizeof value);
    return at + 1 + bytes;
}

static inline char *cell_put_score(char *at, double score) {
    if (fabs(score) < 0x1p53 && score == (double)(int64_t)score && score != 0)
        return cell_put_integer(at, (int64_t)score);
    cell made = cell_of_score(score);
    return cell_write(at, &made);
}

/* For text of under 64 KB. */
static inline __attribute__((always_inline)) char *cell_put_text(char *at, slice text) {
    bool may_be_integer = text.length && ((unsigned)(*text.data - '0') <= 9 || *text.data == '-');
    if (may_be_integer || text.length >= CELL_INTEGER) {
        cell made = cell_of_text(text);
        return cell_write(at, &made);
    }
    *at = (char)text.length;
    return slice_copy_short(at + 1, text);
}

/* In front of a cell. */
static inline char *cell_put_deadline(char *at, int64_t deadline_ms) {
    *at = (char)CELL_DEADLINE;
    deadline_pack(at + 1, deadline_ms);
    return at + DEADLINE_PREFIX_BYTES;
}
