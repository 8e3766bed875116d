/* A HyperLogLog sketch, as a string in Redis's format. Users move these between servers, so every byte is fixed.
 *
 *     "HYLL" | encoding | 3 unused | the last estimate, little-endian, with its top bit set if stale | registers
 *
 * Dense, the registers are six bits each, from the low bits of a byte up. Sparse, they are runs of equal values:
 *
 *     00nnnnnn   n + 1 zeros        01nnnnnn nnnnnnnn   n + 1 zeros        1vvvvvnn   n + 1 times the value v + 1
 *
 * Any string may have the header. Functions that return false have found it corrupt:
 * its runs do not add up to the number of registers. */
#pragma once

#include "common/containers/buffer.h"

enum {
    SKETCH_REGISTERS = 1 << 14,
    SKETCH_ESTIMATE_AT = 8,
    SKETCH_HEADER_BYTES = 16,
    SKETCH_DENSE_BYTES = SKETCH_HEADER_BYTES + SKETCH_REGISTERS * 6 / 8,
    SKETCH_SPARSE_LIMIT_BYTES = 3000, /* one that would grow past this becomes dense */
    SKETCH_STALE = 0x80,              /* in the last byte of the header */
};

#define EMPTY_SKETCH SLICE("HYLL\1\0\0\0\0\0\0\0\0\0\0\0\x7f\xff")

/* Whether the string has the header and, if dense, the right length. The other functions assume so. */
bool is_sketch(slice string);
bool sketch_is_dense(slice sketch);

/* The hash of an element: register `index` must be at least `value`. */
typedef struct observation {
    size_t index;
    uint8_t value;
} observation;

observation observe_element(slice element);

typedef struct registers {
    _Alignas(64) uint8_t values[SKETCH_REGISTERS];
} registers;

/* Raises each register to the sketch's. */
bool registers_merge(registers *registers, slice sketch);
int64_t registers_estimate(const registers *registers);

/* Counts the registers, whatever the header holds. */
bool sketch_estimate(slice sketch, int64_t *estimate);

/* Bytes to write over a sketch. */
typedef struct sketch_patch {
    size_t offset, length;
    char bytes[2];
} sketch_patch;

/* The bytes that the observation changes in a dense sketch. The length is 0 if there are none. */
sketch_patch sketch_dense_patch(slice sketch, observation observation);
void sketch_dense_prefetch(slice sketch, observation observation);

/* The start of a run: its offset in the string, and its first register. */
typedef struct run_position {
    size_t offset, index;
} run_position;

/* A copy of a sketch that is being changed. Zero it, and fill `bytes`. */
typedef struct sketch_draft {
    buffer bytes;
    bool has_changed;
    run_position resume; /* where the last search ended, so that sorted observations take one pass */
} sketch_draft;

bool draft_observe(sketch_draft *draft, observation observation);

/* In these two, the draft is not corrupt, and none of its registers is higher than the given one. Both raise it to
 * those. The first keeps it sparse if it can, and the second needs only its header. */
void draft_observe_all(sketch_draft *draft, const registers *registers);
void draft_fill_dense(sketch_draft *draft, const registers *registers);
