/* Lua 5.1 as Debian builds it refuses a `[[` inside `[[ ... ]]`, in a string or a comment. Redis's takes it as text. */
#pragma once

#include <lua.h>

#include "common/containers/slice.h"

#define NESTED_BRACKETS_ERROR "nesting of [[...]] is deprecated"

/* Pushes the same program, with each `[[ ... ]]` spelled as `[=[ ... ]=]`, or with as many `=` as it needs. It is at
 * most three times as long, and its lines keep their numbers. */
void push_with_wider_brackets(lua_State *lua, slice text);
