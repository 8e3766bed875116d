/* The patterns of KEYS and PSUBSCRIBE: `*`, `?`, `[a-z]`, `[^abc]` and `\` to quote. Unlike fnmatch it takes any
 * bytes. A match takes at most the product of the two lengths, whatever the pattern. */
#pragma once

#include "common/containers/slice.h"

bool glob_matches(slice pattern, slice text);

/* The plain start of a pattern. Every text that matches starts with it. */
slice glob_prefix(slice pattern);
