/* Notices that Redis has run on the data since Lapse last did, so that a start does not silently bring back old data.
 */
#pragma once

#include "common/containers/buffer.h"

/* Whether there is an RDB file that a server other than Lapse wrote after `own_wall_us`, when Lapse last wrote to
 * `own_path`. If so, it appends the problem, which names both files. */
bool newer_rdb_found(const char *rdb_path, const char *own_path, int64_t own_wall_us, buffer *problem);
