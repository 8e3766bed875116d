/* The end of a payload of DUMP or FUNCTION DUMP: the RDB version (2 bytes), and a checksum of all before it (8). */
#pragma once

#include "common/containers/buffer.h"

#define BAD_FOOTER_PROBLEM "DUMP payload version or checksum are wrong"

/* The payload's body is what `bytes` holds from `start` on. */
void rdb_append_footer(buffer *bytes, size_t start, unsigned version);

/* Takes the footer off the payload, and returns true, if the version is known and the checksum right. */
bool rdb_take_footer(slice *payload, unsigned *version);
