/* The checksum of RDB files and DUMP payloads: CRC-64 with Jones's polynomial. */
#pragma once

#include <isa-l/crc64.h>

#include "common/containers/slice.h"

/* Continues a checksum, which starts at 0. ISA-L inverts what it takes and what it returns, and Redis does not. */
static inline uint64_t crc64(uint64_t crc, slice bytes) {
    return ~crc64_jones_refl(~crc, (const unsigned char *)bytes.data, bytes.length);
}
