/* Built-ins of Lua and of lua-bitop that are unsafe as they are, or that Redis has changed. */
#include "server/script/budget.h"
#include "server/script/libraries.h"
#include "server/script/sandbox.h"
#include "server/script/values.h"

/* Runs the replaced function in the caller's frame, so that its errors name the script's line. */
static int run_original(lua_State *lua) { return lua_tocfunction(lua, lua_upvalueindex(1))(lua); }

static int return_compiled(lua_State *lua, slice text, const char *chunk_name) {
    if (sandbox_compile(lua, text, chunk_name)) return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

static int guarded_loadstring(lua_State *lua) {
    slice text = check_slice(lua, 1);
    return return_compiled(lua, text, luaL_optstring(lua, 2, text.data));
}

/* Joins what the reader gives, up to the first piece that is past the limit. */
static int read_chunk(lua_State *lua) {
    luaL_Buffer text;
    luaL_buffinit(lua, &text);
    for (size_t length = 0; length <= SCRIPT_LIMIT_BYTES; luaL_addvalue(&text)) {
        lua_pushvalue(lua, 1);
        lua_call(lua, 0, 1);
        if (!lua_isnil(lua, -1) && !lua_isstring(lua, -1)) luaL_error(lua, "reader function must return a string");
        size_t piece_bytes = slice_at(lua, -1).length;
        length += piece_bytes;
        if (piece_bytes) continue;
        lua_pop(lua, 1);
        break;
    }
    luaL_pushresult(&text);
    return 1;
}

/* The text is read whole first, so no script runs while the parser is at work. */
static int guarded_load(lua_State *lua) {
    const char *chunk_name = luaL_optstring(lua, 2, "=(load)");
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    lua_settop(lua, 2);
    lua_pushnil(lua);
    lua_pushcfunction(lua, read_chunk);
    lua_pushvalue(lua, 1);
    return lua_pcall(lua, 1, 1, 0) == 0 ? return_compiled(lua, slice_at(lua, -1), chunk_name) : 2;
}

/* The error of a command is a table, but scripts expect pcall to give its text. */
static int guarded_pcall(lua_State *lua) {
    int count = run_original(lua);
    if (lua_toboolean(lua, 1) || !lua_istable(lua, 2)) return count;
    if (push_field(lua, 2, "err", LUA_TSTRING) || push_field(lua, 2, "err", LUA_TNUMBER)) lua_replace(lua, 2);
    return count;
}

/* The original counts its results in an int, which a wide range overflows. */
static int guarded_unpack(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    int64_t first = luaL_optint(lua, 2, 1), last = luaL_opt(lua, luaL_checkint, 3, (int)lua_objlen(lua, 1));
    int64_t count = MAX(last - first + 1, 0);
    if (count > LUAI_MAXCSTACK || !lua_checkstack(lua, (int)count)) luaL_error(lua, "too many results to unpack");
    for (int64_t index = first; index <= last; index++) lua_rawgeti(lua, 1, (int)index);
    return (int)count;
}

/* The collector's settings would outlast the script, so they stay as they are. */
static int guarded_collectgarbage(lua_State *lua) {
    enum { LUA_DEFAULT_PERCENT = 200 };
    slice action = slice_at(lua, 1);
    bool sets_pace = slice_equals(action, SLICE("setpause")) || slice_equals(action, SLICE("setstepmul"));
    if (sets_pace || slice_equals(action, SLICE("stop")) || slice_equals(action, SLICE("restart"))) {
        lua_pushinteger(lua, sets_pace ? LUA_DEFAULT_PERCENT : 0);
        return 1;
    }
    budget_check(lua);
    return run_original(lua);
}

/* The original negates a negative width. That overflows for the least one, and it then writes outside its buffer. */
static int guarded_tohex(lua_State *lua) {
    enum { MOST_DIGITS = 8 };
    if (lua_isnumber(lua, 2)) {
        lua_getglobal(lua, "bit");
        lua_getfield(lua, -1, "tobit");
        lua_pushvalue(lua, 2);
        lua_call(lua, 1, 1);
        lua_pushnumber(lua, MAX(lua_tonumber(lua, -1), -MOST_DIGITS));
        lua_replace(lua, 2);
    }
    return run_original(lua);
}

/* Takes the table on top of the stack, and pops it. */
static void replace(lua_State *lua, const luaL_Reg *guards) {
    for (; guards->name; guards++) {
        lua_getfield(lua, -1, guards->name);
        lua_pushcclosure(lua, guards->func, 1);
        lua_setfield(lua, -2, guards->name);
    }
    lua_pop(lua, 1);
}

int open_guarded_library(lua_State *lua) {
    static const luaL_Reg base[] = {
        {"collectgarbage", guarded_collectgarbage},
        {"load", guarded_load},
        {"loadstring", guarded_loadstring},
        {"pcall", guarded_pcall},
        {"unpack", guarded_unpack},
        {0},
    };
    lua_pushvalue(lua, LUA_GLOBALSINDEX);
    replace(lua, base);
    lua_getglobal(lua, "bit");
    replace(lua, (const luaL_Reg[]){{"tohex", guarded_tohex}, {0}});
    return 0;
}
