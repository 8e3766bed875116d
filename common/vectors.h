/* Loops over long runs of bytes, in the widest vector instructions that the processor has.
 *
 * vector_loops.c has the logic, and is compiled once for each instruction set. The choice among those is a test at run
 * time, and not the loader's (`target_clones`), whose resolvers would run before a sanitizer has started. */
#pragma once

#include "common/containers/slice.h"

/* BITS_ONE keeps the bits that just one source has. The last three set the first source against the OR of the others:
 * they keep the bits that both have, that only the first has, and that only the others have. */
typedef enum bit_logic {
    BITS_AND,
    BITS_OR,
    BITS_XOR,
    BITS_NOT,
    BITS_ONE,
    BITS_ANDOR,
    BITS_DIFF,
    BITS_DIFF1,
    BIT_LOGIC_COUNT
} bit_logic;

/* Runs of six-bit numbers have a multiple of this many. They are packed from the low bits of a byte up. */
enum { SIXES_STEP = 64, SIXES_VALUES = 1 << 6 };

/* No pointer has to be aligned. */
typedef struct vector_loops {
    size_t (*count_bits)(slice bytes);

    /* How many bytes at the start are this one. */
    size_t (*count_leading)(slice bytes, uint8_t byte);

    /* Writes `length` bytes. Sources count as padded with zeros. There is at least one, and for BITS_NOT just one. */
    void (*combine)(char *result, size_t length, bit_logic logic, const slice *sources, size_t count);

    /* Raises each of `count` values to the packed number at its index. */
    void (*raise_to_sixes)(uint8_t *values, const char *packed, size_t count);

    /* In these two, all values are below SIXES_VALUES. The second adds to `counts` how often each occurs. */
    void (*pack_sixes)(char *packed, const uint8_t *values, size_t count);
    void (*count_sixes)(unsigned counts[static SIXES_VALUES], const uint8_t *values, size_t count);

    uint64_t (*xxh3)(slice bytes);
} vector_loops;

/* The base level runs on any processor, and is the only one outside x86-64. */
typedef enum vector_level { VECTORS_BASE, VECTORS_AVX2, VECTORS_AVX512, VECTOR_LEVEL_COUNT } vector_level;

/* The loops of the highest level up to `limit` that the processor can run. */
const vector_loops *vectors_up_to(vector_level limit);

static inline const vector_loops *vectors(void) { return vectors_up_to(VECTOR_LEVEL_COUNT); }
