/* A stable radix sort by 64-bit keys, for items that the caller keeps in an array of its own. It is several times as
 * fast as qsort, whose comparisons the CPU cannot predict, and no input makes it take more than linear time. */
#pragma once

#include <endian.h>

#include "common/containers/slice.h"

typedef struct sort_key {
    uint64_t key;
    size_t index; /* of the caller's item */
} sort_key;

/* `spare` has room for `count` more. */
void key_sort(sort_key *keys, sort_key *spare, size_t count);

/* These give keys that are in the order of their arguments. */

static inline uint64_t key_of_integer(int64_t integer) { return (uint64_t)integer ^ UINT64_C(1) << 63; }

/* Not for NaN. Both zeros have one key. */
static inline uint64_t key_of_double(double number) {
    uint64_t bits;
    memcpy(&bits, &(double){number + 0.0}, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

/* Only the first eight bytes count, padded with zeros, so different texts may have one key. */
static inline uint64_t key_of_text(slice text) {
    uint64_t bits = 0;
    if (text.length >= sizeof bits) {
        memcpy(&bits, text.data, sizeof bits);
        return be64toh(bits);
    }
    for (size_t i = 0; i < text.length; i++) bits |= (uint64_t)(uint8_t)text.data[i] << (56 - 8 * i);
    return bits;
}
