/* Redis's conversions between replies and Lua values. */
#pragma once

#include <lua.h>

#include "proto/reply.h"

/* Pushes the value of a reply that a command has written, which is whole and well formed. */
void convert_reply_to_lua(lua_State *lua, slice encoded);

/* Pops a value and writes it as a reply. `script_protocol`, from redis.setresp, decides what booleans become. Runs no
 * metamethod. Raises an error if tables nest too deeply, and leaves a part of the reply behind. */
void convert_lua_to_reply(lua_State *lua, reply *reply, int script_protocol);

/* Replaces the top value with a table that holds it under this name, as in {ok = "PONG"}. */
void convert_wrap(lua_State *lua, const char *name);
