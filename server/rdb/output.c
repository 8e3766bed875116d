#include "server/rdb/output.h"

void rdb_write_long_length(buffer *payload, uint64_t length) {
    size_t more_bytes = length < 1 << 14 ? 1 : length <= UINT32_MAX ? 4 : 8;
    uint64_t first = more_bytes == 1   ? RDB_LENGTH_14_BITS | length >> 8
                     : more_bytes == 4 ? RDB_LENGTH_32_BITS
                                       : RDB_LENGTH_64_BITS;
    buffer_append_byte(payload, (char)first);
    binary_append(payload, length, more_bytes, HIGH_BYTE_FIRST);
}
