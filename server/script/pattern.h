/* Lua 5.1's patterns. Its own matcher has no limit on its depth, and cannot be stopped however long it backtracks.
 *
 * As there, a pattern ends at its first NUL, and a mistake in it is an error only once matching gets that far. */
#pragma once

#include <lua.h>

#include "common/containers/slice.h"

/* How many captures and repeated or optional items may be open at once. */
enum { PATTERN_DEPTH_LIMIT = 1000 };

typedef struct capture {
    enum { CAPTURE_OPEN, CAPTURE_CLOSED, CAPTURE_POSITION } state;
    slice text;
} capture;

typedef struct matcher {
    lua_State *lua;
    const char *start, *end; /* of the subject, a Lua string */
    size_t unchecked_steps;
    int depth, capture_count;
    capture captures[LUA_MAXCAPTURES];
} matcher;

void matcher_init(matcher *matcher, lua_State *lua, slice subject);

/* Finds the first match that starts at `from` or, unless it is anchored, later. Raises an error for a bad pattern, and
 * checks the budget. */
bool matcher_find(matcher *matcher, const char *from, const char *pattern, bool is_anchored, slice *found);
