/* Strings as rows of bits. Bit 0 is the highest bit of the first byte, and past the end all bits are clear. */
#pragma once

#include "common/number.h"
#include "proto/record.h"

#define BIT_OFFSET_ERROR "ERR bit offset is not an integer or out of range"

static inline uint8_t byte_at(slice string, size_t index) {
    return index < string.length ? (uint8_t)string.data[index] : 0;
}

/* Parses an offset in units of `unit_bits`, and gives it in bits. It fails beyond the largest possible string. */
static inline bool parse_bit_offset(slice text, int unit_bits, size_t *offset) {
    int64_t units;
    return parse_integer(text, &units) && !__builtin_mul_overflow(units, unit_bits, offset) &&
           *offset / 8 < STRING_LIMIT_BYTES;
}
