/* Replies with many members, straight from their packed runs. */
#pragma once

#include "proto/reply.h"
#include "server/store/types/collection.h"

enum { MEMBER_NAMES = 1 << 0, MEMBER_VALUES = 1 << 1 };

/* Writes a bulk string for each of these parts of the walker's next `count` members, and no header. Only a hash has
 * values. Its dead fields are not left out, and none of the values that are asked for may be compressed. */
void reply_members(reply *reply, walker *walker, size_t count, unsigned parts);
