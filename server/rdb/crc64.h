/* The checksum of RDB files and DUMP payloads: CRC-64 with Jones's polynomial, reflected, starting from 0. */
#pragma once

#include "common/containers/slice.h"

/* Continues `crc` over more bytes. */
uint64_t crc64(uint64_t crc, slice bytes);
