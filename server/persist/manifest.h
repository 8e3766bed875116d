/* The manifest of an append-only log of Redis 7 or later. It has a line for each file:
 *
 *     file appendonly.aof.1.base.rdb seq 1 type b
 *
 * The type is `b` for the base, `i` for the files that follow it, and `h` for old ones that are due to be deleted. */
#pragma once

#include "server/persist/files.h"

enum { MANIFEST_LIMIT_BYTES = MIB };

/* Appends a file_name to `names` for each file that holds data, in the order of loading. None is a path. If it fails,
 * it appends the line and what is wrong with it to `problem`. */
bool manifest_parse(slice text, buffer *names, buffer *problem);
