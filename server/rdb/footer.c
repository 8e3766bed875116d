#include "server/rdb/footer.h"

#include "common/binary.h"
#include "server/rdb/crc64.h"
#include "server/rdb/format.h"

enum { VERSION_BYTES = 2, FOOTER_BYTES = VERSION_BYTES + RDB_CHECKSUM_BYTES };

void rdb_append_footer(buffer *bytes, size_t start, unsigned version) {
    binary_append(bytes, version, VERSION_BYTES, LOW_BYTE_FIRST);
    binary_append(bytes, crc64(0, slice_after(buffer_slice(bytes), start)), RDB_CHECKSUM_BYTES, LOW_BYTE_FIRST);
}

bool rdb_take_footer(slice *payload, unsigned *version) {
    if (payload->length < FOOTER_BYTES) return false;
    size_t body_bytes = payload->length - FOOTER_BYTES;
    slice footer = slice_after(*payload, body_bytes);
    *version = (unsigned)binary_unsigned(slice_first(footer, VERSION_BYTES), LOW_BYTE_FIRST);
    uint64_t stated = binary_unsigned(slice_after(footer, VERSION_BYTES), LOW_BYTE_FIRST);
    if (!rdb_version_is_known(*version) || crc64(0, slice_first(*payload, body_bytes + VERSION_BYTES)) != stated)
        return false;
    payload->length = body_bytes;
    return true;
}
