/* What scripts can reach. The libraries are opened here, and sandbox.lua picks from them and seals the result. */
#pragma once

#include <lua.h>

#include "common/slice.h"

enum { SCRIPT_LIMIT_BYTES = 8 * MIB };

typedef struct sandbox {
    /* LuaJIT's parser loads the FFI by itself when it meets a literal such as 1LL. From then on this state compiles
     * nothing. */
    bool has_loaded_ffi;
} sandbox;

/* Gives a new state its read-only globals, and pushes the table behind them. */
void sandbox_open(sandbox *sandbox, lua_State *lua);

/* Pushes the function, or else a message. Bytecode is refused. */
bool sandbox_compile(sandbox *sandbox, lua_State *lua, slice text, const char *chunk_name);
