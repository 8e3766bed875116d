/* The libraries that are written here. Each function sets or changes globals of a new state, after Lua's own. */
#pragma once

#include <lua.h>

int open_redis_library(lua_State *lua);
int open_msgpack_library(lua_State *lua);
int open_struct_library(lua_State *lua);
int open_os_library(lua_State *lua);
int open_json_library(lua_State *lua);

/* Undoes what a script has done to the settings of `cjson`. */
void restore_json_settings(lua_State *lua);

/* Replaces math.random and math.randomseed. */
int open_random_library(lua_State *lua);

/* Replaces string.rep, and the functions that take a pattern. */
int open_string_library(lua_State *lua);

/* Replaces table.sort. */
int open_table_library(lua_State *lua);

/* Replaces the other built-ins that are unsafe as they are, or that Redis has changed. */
int open_guarded_library(lua_State *lua);
