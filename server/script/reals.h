/* Floats and doubles as bytes, for cmsgpack and struct. */
#pragma once

#include "common/binary.h"

typedef union binary_real {
    float narrow;
    uint32_t narrow_bits;
    double wide;
    uint64_t wide_bits;
} binary_real;

/* In these two, the size is that of a float or of a double. */
static inline void binary_append_real(buffer *output, double number, size_t size, byte_order order) {
    uint64_t bits = size == sizeof(float) ? (binary_real){.narrow = (float)number}.narrow_bits
                                          : (binary_real){.wide = number}.wide_bits;
    binary_append(output, bits, size, order);
}

static inline double binary_to_real(slice bytes, byte_order order) {
    uint64_t bits = binary_unsigned(bytes, order);
    return bytes.length == sizeof(float) ? (binary_real){.narrow_bits = (uint32_t)bits}.narrow
                                         : (binary_real){.wide_bits = bits}.wide;
}
