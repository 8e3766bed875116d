/* A key's shape is its name with a `*` for each number, hash, UUID and binary part: `page:17:html` has the shape
 * `page:*:html`. It is a glob that matches the key, and is valid UTF-8 without control characters. Words that vary,
 * such as user names, cannot be told from one key: pattern_tree.h finds those. */
#pragma once

#include "common/containers/slice.h"

enum { SHAPE_LIMIT_BYTES = 200 };

/* Returns the shape, which lies in `room`. What does not fit there ends it with a `*`. */
slice key_shape_of(slice key, char room[static SHAPE_LIMIT_BYTES]);

/* The character that divides a name into parts: a colon, or else the likeliest other one, or 0. */
char key_shape_separator(slice name);
