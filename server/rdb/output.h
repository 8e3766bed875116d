/* Writes the lengths and strings of the RDB format, never compressed. */
#pragma once

#include "common/binary.h"
#include "server/rdb/format.h"

void rdb_write_length(buffer *payload, uint64_t length);
void rdb_write_string(buffer *payload, slice string);
