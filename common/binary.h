/* Integers as any number of bytes. Bytes past the eighth are written as zeros and ignored, and no bytes read as 0. */
#pragma once

#include "common/containers/buffer.h"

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

/* The value of a two's complement number that is `width` bits wide. */
static inline int64_t binary_sign_extended(uint64_t bits, size_t width) {
    uint64_t sign = width < 64 ? UINT64_C(1) << width >> 1 : 0;
    return (int64_t)((bits ^ sign) - sign);
}

static inline int64_t binary_signed(slice bytes, byte_order order) {
    return binary_sign_extended(binary_unsigned(bytes, order), 8 * bytes.length);
}
