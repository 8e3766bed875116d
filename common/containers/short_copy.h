/* slice_copy for loops over strings that are mostly short. Two moves that may overlap cost less than a call. */
#pragma once

#include "common/containers/slice.h"

static inline void copy_both_ends(char *destination, slice bytes, size_t end_bytes) {
    memcpy(destination, bytes.data, end_bytes);
    memcpy(destination + bytes.length - end_bytes, bytes.data + bytes.length - end_bytes, end_bytes);
}

static inline __attribute__((always_inline)) char *slice_copy_short(char *destination, slice bytes) {
    if (bytes.length > 32)
        memcpy(destination, bytes.data, bytes.length);
    else if (bytes.length >= 16)
        copy_both_ends(destination, bytes, 16);
    else if (bytes.length >= 8)
        copy_both_ends(destination, bytes, 8);
    else if (bytes.length >= 4)
        copy_both_ends(destination, bytes, 4);
    else if (bytes.length >= 2)
        copy_both_ends(destination, bytes, 2);
    else if (bytes.length)
        *destination = *bytes.data;
    return destination + bytes.length;
}
