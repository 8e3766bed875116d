/* Writes the lengths and strings of the RDB format, never compressed. */
#pragma once

#include <endian.h>

#include "common/binary.h"
#include "server/rdb/format.h"

/* For rdb_write_length: one that takes more than a byte. */
void rdb_write_long_length(buffer *payload, uint64_t length);

static inline void rdb_write_length(buffer *payload, uint64_t length) {
    if (length < RDB_LENGTH_14_BITS)
        buffer_append_byte(payload, (char)length);
    else
        rdb_write_long_length(payload, length);
}

static inline void rdb_write_string(buffer *payload, slice string) {
    rdb_write_length(payload, string.length);
    buffer_append(payload, string);
}

/* Eight bytes. */
static inline void rdb_write_word(buffer *payload, uint64_t word, byte_order order) {
    word = order == LOW_BYTE_FIRST ? htole64(word) : htobe64(word);
    memcpy(buffer_extend(payload, sizeof word), &word, sizeof word);
}
