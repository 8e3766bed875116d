/* The libraries that are written here. Each function sets a global of a new state, for sandbox.lua to pick from. */
#pragma once

#include <lua.h>

int open_redis_library(lua_State *lua);
int open_msgpack_library(lua_State *lua);
int open_struct_library(lua_State *lua);

/* `json`: the parts from which sandbox.lua builds `cjson`. */
int open_json_library(lua_State *lua);

/* Replaces math.random and math.randomseed. */
int open_random_library(lua_State *lua);
