/* Strings as rows of bits. Bit 0 is the highest bit of the first byte, and past the end all bits are clear. */
#pragma once

#include "common/number.h"
#include "proto/record.h"

#define BIT_OFFSET_ERROR "ERR bit offset is not an integer or out of range"

static inline uint8_t byte_at(slice string, size_t index) {
    return index < string.length ? (uint8_t)string.data[index] : 0;
}

/* Reads a position that is counted in units of so many bits, and that a string can reach. */
static inline bool parse_bit_offset(slice text, int unit_bits, size_t *offset) {
    int64_t units;
    return parse_integer(text, &units) && !__builtin_mul_overflow(units, unit_bits, offset) &&
           *offset / 8 < STRING_LIMIT_BYTES;
}
