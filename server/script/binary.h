/* Numbers as bytes, for cmsgpack and struct. Past its eighth byte an integer is all zeros. */
#pragma once

#include "common/buffer.h"

typedef enum byte_order { LOW_BYTE_FIRST, HIGH_BYTE_FIRST } byte_order;

static inline void binary_append(buffer *output, uint64_t bits, size_t size, byte_order order) {
    char *bytes = buffer_extend(output, size);
    for (size_t i = 0; i < size; i++, bits >>= 8) bytes[order == LOW_BYTE_FIRST ? i : size - 1 - i] = (char)bits;
}

static inline uint64_t binary_unsigned(slice bytes, byte_order order) {
    uint64_t bits = 0;
    for (size_t i = 0; i < bytes.length; i++)
        bits = bits << 8 | (unsigned char)bytes.data[order == HIGH_BYTE_FIRST ? i : bytes.length - 1 - i];
    return bits;
}

static inline int64_t binary_signed(slice bytes, byte_order order) {
    uint64_t sign = bytes.length < sizeof sign ? (uint64_t)1 << (8 * bytes.length) >> 1 : 0;
    return (int64_t)((binary_unsigned(bytes, order) ^ sign) - sign);
}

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
