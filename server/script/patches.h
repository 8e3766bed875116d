/* Changes to the system's Lua. Redis patches its own copy; Lapse links the static library, and has the linker send the
 * calls of a few functions to patches.c instead. meson.build lists them. They give:
 *
 * - read-only tables;
 * - no bytecode;
 * - a hash of the whole of each string, where Lua takes 32 bytes of it, so that similar long strings would collide;
 * - checks of the budget in the library's loops, such as those of table.insert and table.sort, and in coroutines;
 * - short numbers to and from text without printf and strtod, where the result is the same. */
#pragma once

#include <lua.h>
#include <stdbool.h>

/* Aborts unless internals.h describes this library. */
void patches_check_layout(lua_State *lua);

/* For the table that lua_topointer has given. While it is read-only, each write to it and each change of its metatable
 * raises an error, also through the raw functions and in C. */
void patches_set_read_only(const void *table, bool is_read_only);
