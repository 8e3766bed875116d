/* Lua's values as slices and integers. */
#pragma once

#include <lauxlib.h>

#include "common/containers/slice.h"

/* How deep tables may nest in a reply, or in a message that is being unpacked. */
enum { NESTING_LIMIT = 1000 };

static inline void push_slice(lua_State *lua, slice bytes) { lua_pushlstring(lua, bytes.data, bytes.length); }

/* Empty, unless the value is a string or a number. A number on the stack becomes a string. */
static inline slice slice_at(lua_State *lua, int index) {
    size_t length;
    const char *data = lua_tolstring(lua, index, &length);
    return data ? (slice){data, length} : SLICE("");
}

static inline slice check_slice(lua_State *lua, int argument) {
    size_t length;
    const char *data = luaL_checklstring(lua, argument, &length);
    return (slice){data, length};
}

/* Pushes a field of the table at an absolute index if it has this type, and else nothing. Runs no metamethod. */
static inline bool push_field(lua_State *lua, int table, const char *name, int type) {
    lua_pushstring(lua, name);
    lua_rawget(lua, table);
    if (lua_type(lua, -1) == type) return true;
    lua_pop(lua, 1);
    return false;
}

/* Drops the fraction. What does not fit becomes the least integer, as it does in Redis on x86. */
static inline int64_t truncate_number(lua_Number number) {
    return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}

/* What the keys of a table say about its being an array. Starts zeroed. */
typedef struct table_shape {
    size_t count;
    lua_Number highest_index;
    bool has_other_keys; /* than positive integers */
} table_shape;

static inline void table_shape_add(table_shape *shape, lua_State *lua, int key) {
    lua_Number index = lua_type(lua, key) == LUA_TNUMBER ? lua_tonumber(lua, key) : 0;
    shape->count++;
    if (index >= 1 && index == (lua_Number)truncate_number(index))
        shape->highest_index = MAX(shape->highest_index, index);
    else
        shape->has_other_keys = true;
}
