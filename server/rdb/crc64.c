#include "server/rdb/crc64.h"

#include <endian.h>

#define POLYNOMIAL UINT64_C(0x95ac9329ac4bc9b5)

/* effects[n][byte] is the checksum of that byte and n zeros, so that eight bytes can be taken at once. */
static uint64_t effects[8][256];

__attribute__((constructor)) static void tabulate_effects(void) {
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t crc = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            effects[zeros][byte] = crc;
        }
    }
}

uint64_t crc64(uint64_t crc, slice bytes) {
    for (uint64_t word; bytes.length >= sizeof word; bytes = slice_after(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        word = le64toh(word) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) crc ^= effects[7 - i][(uint8_t)(word >> 8 * i)];
    }
    for (size_t i = 0; i < bytes.length; i++) crc = crc >> 8 ^ effects[0][(uint8_t)(crc ^ (uint8_t)bytes.data[i])];
    return crc;
}
