#include "server/script/sandbox.h"

#include <luajit.h>
#include <lualib.h>

#include "common/invariant.h"
#include "server/script/budget.h"
#include "server/script/libraries.h"
#include "server/script/sandbox_source.h"
#include "server/script/values.h"

enum { COMPILED_BYTES_PER_BYTE = 8 };

static bool is_ffi_loaded(lua_State *lua) {
    int top = lua_gettop(lua);
    lua_getfield(lua, LUA_REGISTRYINDEX, "_LOADED");
    bool is_loaded = push_field(lua, top + 1, "ffi", LUA_TTABLE);
    lua_settop(lua, top);
    return is_loaded;
}

bool sandbox_compile(sandbox *sandbox, lua_State *lua, slice text, const char *chunk_name) {
    if (text.length > SCRIPT_LIMIT_BYTES) {
        lua_pushfstring(lua, "the text is longer than %d bytes", SCRIPT_LIMIT_BYTES);
        return false;
    }
    budget_reserve(lua, COMPILED_BYTES_PER_BYTE * text.length);
    bool is_compiled = luaL_loadbufferx(lua, text.data, text.length, chunk_name, "t") == LUA_OK;
    sandbox->has_loaded_ffi = is_ffi_loaded(lua);
    if (!sandbox->has_loaded_ffi) return is_compiled;
    lua_pop(lua, 1);
    lua_pushliteral(lua, "malformed number: the suffixes LL, ULL and i are not Lua 5.1");
    return false;
}

static int load_string(lua_State *lua) {
    slice text = check_slice(lua, 1);
    if (sandbox_compile(lua_touserdata(lua, lua_upvalueindex(1)), lua, text, luaL_optstring(lua, 2, text.data)))
        return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

static int check_budget(lua_State *lua) {
    budget_check(lua);
    return 0;
}

static void open_libraries(lua_State *lua) {
    static const lua_CFunction openers[] = {
        luaopen_base,       luaopen_table,     luaopen_string,       luaopen_math,        luaopen_bit,
        open_redis_library, open_json_library, open_msgpack_library, open_struct_library, open_random_library,
    };
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(lua, openers[i]);
        lua_call(lua, 0, 0);
    }
}

void sandbox_open(sandbox *sandbox, lua_State *lua) {
    *sandbox = (struct sandbox){0};
    luaJIT_setmode(lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
    open_libraries(lua);

    bool is_compiled = sandbox_compile(sandbox, lua, SLICE(SANDBOX_SOURCE), "=sandbox");
    INVARIANT(is_compiled);
    lua_pushlightuserdata(lua, sandbox);
    lua_pushcclosure(lua, load_string, 1);
    lua_pushcfunction(lua, check_budget);
    lua_call(lua, 2, 2);
    lua_replace(lua, LUA_GLOBALSINDEX);
}
