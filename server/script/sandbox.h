/* What scripts can reach: the libraries, less what leads out of them, and all read-only since scripts share them. */
#pragma once

#include <lua.h>

#include "common/containers/slice.h"

/* This also keeps each count in Lua's lexer, such as that of the `=` in a long bracket, far from overflowing. */
enum { SCRIPT_LIMIT_BYTES = 8 * MIB };

/* Gives a new state its globals. */
void sandbox_open(lua_State *lua);

/* Pushes the function, or else a message. Bytecode is refused. */
bool sandbox_compile(lua_State *lua, slice text, const char *chunk_name);
