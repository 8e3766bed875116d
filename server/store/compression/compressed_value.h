/* The form in which a compressed value is held, replicated and saved:
 *
 *     3 bytes, the lowest first: the plain length less one (18 bits), and the dictionary's id (6 bits) | zstd blocks
 *
 * The blocks are a zstd frame without its header, which would be the same for every value. They have no checksum: files
 * have their own. */
#pragma once

#include "common/containers/slice.h"

enum {
    COMPRESSED_HEADER_BYTES = 3,
    COMPRESSED_LENGTH_BITS = 18,
    /* Longer values stay plain, so that replies share them, and none takes long to decompress. */
    COMPRESSIBLE_LIMIT_BYTES = 1 << COMPRESSED_LENGTH_BITS,
    /* Shorter values stay plain. So no compressed value is an integer, or has the encoding `embstr`. */
    COMPRESSIBLE_LEAST_BYTES = 48,
    /* The same for the value of a hash's field. Shorter ones gain little, and one command often reads many. */
    COMPRESSIBLE_FIELD_LEAST_BYTES = 256,

    DICTIONARY_LIMIT = 32, /* ids are below this */
    DICTIONARY_LIMIT_BYTES = 256 * KIB,
};

static inline uint32_t compressed_header(slice compressed) {
    const uint8_t *bytes = (const uint8_t *)compressed.data;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16;
}

static inline size_t compressed_plain_length(slice compressed) {
    return (compressed_header(compressed) & (COMPRESSIBLE_LIMIT_BYTES - 1)) + 1;
}

static inline int compressed_dictionary_id(slice compressed) {
    return (int)(compressed_header(compressed) >> COMPRESSED_LENGTH_BITS);
}

/* Whether the functions above may be used on bytes from a link or a file. The blocks may still be damaged. */
static inline bool compressed_has_header(slice bytes) {
    return bytes.length > COMPRESSED_HEADER_BYTES && compressed_dictionary_id(bytes) < DICTIONARY_LIMIT &&
           compressed_plain_length(bytes) >= MAX(bytes.length, COMPRESSIBLE_LEAST_BYTES);
}

/* The compressed values of a large hash, of a database, or of all. */
typedef struct compressed_totals {
    size_t values, plain_bytes, stored_bytes;
    size_t values_by_dictionary[DICTIONARY_LIMIT];
} compressed_totals;

/* Counts a value in, with a `sign` of 1, or out, with -1. */
static inline void compressed_totals_count(compressed_totals *totals, slice compressed, int sign) {
    totals->values += (size_t)sign;
    totals->plain_bytes += (size_t)sign * compressed_plain_length(compressed);
    totals->stored_bytes += (size_t)sign * compressed.length;
    totals->values_by_dictionary[compressed_dictionary_id(compressed)] += (size_t)sign;
}

static inline void compressed_totals_add(compressed_totals *totals, const compressed_totals *part, int sign) {
    totals->values += (size_t)sign * part->values;
    totals->plain_bytes += (size_t)sign * part->plain_bytes;
    totals->stored_bytes += (size_t)sign * part->stored_bytes;
    for (int id = 0; id < DICTIONARY_LIMIT; id++)
        totals->values_by_dictionary[id] += (size_t)sign * part->values_by_dictionary[id];
}

/* A bitmap that would shrink consists mostly of bytes with no bit set, or all. A few bytes are enough to tell. */
static inline bool string_looks_like_bitmap(slice plain) {
    enum { SAMPLES = 16, UNIFORM_SAMPLES = 10 };
    size_t step = (plain.length / SAMPLES - 1) | 1, uniform = 0; /* odd, so that UTF-16 gives only half zeros */
    for (size_t i = 0; i < SAMPLES; i++) uniform += (uint8_t)(plain.data[i * step] + 1) <= 1;
    return uniform >= UNIFORM_SAMPLES;
}

/* Bitmaps and HyperLogLogs are not: they are read and changed a few bytes at a time. */
static inline bool string_is_compressible(slice plain) {
    return plain.length >= COMPRESSIBLE_LEAST_BYTES && plain.length <= COMPRESSIBLE_LIMIT_BYTES &&
           memcmp(plain.data, "HYLL", 4) != 0 && !string_looks_like_bitmap(plain);
}

static inline bool field_is_compressible(slice plain) {
    return plain.length >= COMPRESSIBLE_FIELD_LEAST_BYTES && plain.length <= COMPRESSIBLE_LIMIT_BYTES;
}
