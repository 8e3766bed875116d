/* Builds the globals that scripts see, and compiles their text. */
#include "server/script/sandbox.h"

#include <lualib.h>

#include "server/script/budget.h"
#include "server/script/libraries.h"
#include "server/script/long_brackets.h"
#include "server/script/patches.h"
#include "server/script/values.h"

int luaopen_bit(lua_State *lua);

bool sandbox_compile(lua_State *lua, slice text, const char *chunk_name) {
    if (text.length > SCRIPT_LIMIT_BYTES) {
        lua_pushfstring(lua, "the text is longer than %d bytes", SCRIPT_LIMIT_BYTES);
        return false;
    }
    /* The parser does not protect the chunk's name from the collector. Equal strings are one object, so pushing this
     * copy does. */
    lua_pushstring(lua, chunk_name);
    int status = budget_compile(lua, text, chunk_name);
    if (status == LUA_ERRSYNTAX && strstr(lua_tostring(lua, -1), NESTED_BRACKETS_ERROR)) {
        lua_pop(lua, 1);
        push_with_wider_brackets(lua, text);
        status = budget_compile(lua, slice_at(lua, -1), chunk_name);
        lua_remove(lua, -2);
    }
    lua_remove(lua, -2);
    return status == 0;
}

static void open_libraries(lua_State *lua) {
    static const lua_CFunction openers[] = {
        luaopen_base,        luaopen_table,        luaopen_string,       luaopen_math,        luaopen_bit,
        open_redis_library,  open_json_library,    open_msgpack_library, open_struct_library, open_random_library,
        open_string_library, open_guarded_library, open_os_library,      open_table_library,
    };
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(lua, openers[i]);
        lua_call(lua, 0, 0);
    }
}

/* These reach files, other functions' globals, finalizers (which run with the hook off) or bytecode. */
static void remove_unsafe_functions(lua_State *lua) {
    static const char *const names[] = {"dofile", "loadfile", "print", "getfenv", "setfenv", "newproxy"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        lua_pushnil(lua);
        lua_setglobal(lua, names[i]);
    }
    lua_getglobal(lua, "string");
    lua_pushnil(lua);
    lua_setfield(lua, -2, "dump");
    lua_pop(lua, 1);
}

static int refuse_unknown_global(lua_State *lua) {
    if (!lua_isstring(lua, 2))
        return luaL_error(lua, "Second argument to luaProtectedTableError must be a string or number");
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'", lua_tostring(lua, 2));
}

/* Makes the table on top of the stack read-only, with the tables in it, and pops it. */
static void seal(lua_State *lua) {
    const void *table = lua_topointer(lua, -1);
    patches_set_read_only(table, true);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        if (lua_istable(lua, -1) && lua_topointer(lua, -1) != table)
            seal(lua);
        else
            lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
}

void sandbox_open(lua_State *lua) {
    open_libraries(lua);
    remove_unsafe_functions(lua);

    lua_newtable(lua);
    lua_pushcfunction(lua, refuse_unknown_global);
    lua_setfield(lua, -2, "__index");
    lua_pushvalue(lua, -1);
    lua_setmetatable(lua, LUA_GLOBALSINDEX);
    seal(lua);

    lua_pushvalue(lua, LUA_GLOBALSINDEX);
    seal(lua);

    /* Of the basic types only strings have a metatable, and only `debug` could give one to another. */
    lua_pushliteral(lua, "");
    lua_getmetatable(lua, -1);
    seal(lua);
    lua_pop(lua, 1);
}
