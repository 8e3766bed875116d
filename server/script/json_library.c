/* `cjson`: lua-cjson, kept within the budget. It works in buffers of its own, which no meter sees and which a stopped
 * script would leak, and it ends the process if one passes 2 GB. So each job is sized up before it starts. */
#include "server/script/libraries.h"
#include "server/script/runner.h"
#include "server/script/values.h"

int luaopen_cjson(lua_State *lua);

enum {
    TEXT_LIMIT_BYTES = 128 * MIB, /* cjson sets aside six times a string's length, and counts in an int */
    INPUT_LIMIT_BYTES = GIB,
    SHORT_INPUT_BYTES = 16 * KIB, /* is not sized up, since it cannot grow to much */
    TABLE_BYTES = 80,
    ESCAPE_BYTES = 6,
    SCALAR_BYTES = 8,
    NULL_BYTES = 5,
};

/* Each function of a codec runs in the frame of its guard, so that its errors name the script's line. It looks for its
 * settings in the first upvalue. */
enum { SETTINGS_UPVALUE = 1, FUNCTION_UPVALUE, SPARSE_SETTINGS_UPVALUE };

/* In the registry: those of `cjson` itself, and their bytes at the start. */
#define SHARED_SETTINGS "cjson settings"
#define DEFAULT_SETTINGS "cjson defaults"

typedef struct estimate {
    lua_State *lua;
    size_t bytes;
    int depth;
} estimate;

static void add_bytes(estimate *estimate, lua_Number bytes) {
    if ((lua_Number)estimate->bytes + bytes > TEXT_LIMIT_BYTES)
        luaL_error(estimate->lua, "Cannot serialise, the text would be over %d bytes", TEXT_LIMIT_BYTES);
    estimate->bytes += (size_t)bytes;
}

static size_t quoted_bytes(slice text) {
    size_t bytes = text.length + 3;
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)text.data[i] < ' ' || text.data[i] == 0x7f) bytes += ESCAPE_BYTES - 1;
    return bytes;
}

/* Whether cjson would write the table as an array, with a null for each gap. */
static bool has_gaps(lua_State *lua, const table_shape *shape) {
    if (shape->has_other_keys || shape->highest_index == (lua_Number)shape->count) return false;
    lua_pushvalue(lua, lua_upvalueindex(SPARSE_SETTINGS_UPVALUE));
    lua_call(lua, 0, 3);
    lua_Number ratio = lua_tonumber(lua, -2), safe = lua_tonumber(lua, -1);
    lua_pop(lua, 3);
    return ratio == 0 || shape->highest_index <= safe || shape->highest_index <= (lua_Number)shape->count * ratio;
}

static void add_value(estimate *estimate, int index);

static void add_table(estimate *estimate, int table) {
    lua_State *lua = estimate->lua;
    if (++estimate->depth > NESTING_LIMIT || !lua_checkstack(lua, 6))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", estimate->depth);
    table_shape shape = {0};
    int key = lua_gettop(lua) + 1;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        table_shape_add(&shape, lua, key);
        if (shape.has_other_keys) add_value(estimate, key);
        add_value(estimate, key + 1);
    }
    if (has_gaps(lua, &shape)) add_bytes(estimate, NULL_BYTES * (shape.highest_index - (lua_Number)shape.count));
    estimate->depth--;
}

static void add_value(estimate *estimate, int index) {
    lua_State *lua = estimate->lua;
    int type = lua_type(lua, index);
    add_bytes(estimate, type == LUA_TSTRING ? (lua_Number)quoted_bytes(slice_at(lua, index)) : SCALAR_BYTES);
    if (type == LUA_TTABLE) add_table(estimate, index);
    budget_step(lua);
}

static int run_guarded(lua_State *lua) { return lua_tocfunction(lua, lua_upvalueindex(FUNCTION_UPVALUE))(lua); }

static int json_encode(lua_State *lua) {
    estimate estimate = {lua};
    add_value(&estimate, 1);
    budget_reserve(lua, 2 * estimate.bytes); /* the buffer, and the string made from it */
    return run_guarded(lua);
}

/* About what Lua takes for what this character begins. */
static size_t heap_bytes_for(char character) {
    switch (character) {
    case '[':
    case '{': return TABLE_BYTES;
    case ':': return 40;
    case '"': return 24;
    case ',': return 16;
    default: return 0;
    }
}

static size_t decoded_bytes(slice text) {
    size_t bytes = text.length;
    bool is_in_string = false;
    for (size_t i = 0; i < text.length; i++) {
        if (!is_in_string) bytes += heap_bytes_for(text.data[i]);
        if (text.data[i] == '"') is_in_string = !is_in_string;
        if (text.data[i] == '\\') i++;
    }
    return bytes;
}

static int json_decode(lua_State *lua) {
    slice text = slice_at(lua, 1);
    if (text.length > INPUT_LIMIT_BYTES) luaL_error(lua, "Cannot parse, the text is over %d bytes", INPUT_LIMIT_BYTES);
    if (text.length <= SHORT_INPUT_BYTES) {
        budget_step(lua);
        budget_grant(budget_of(lua), 2 * TABLE_BYTES * SHORT_INPUT_BYTES);
    } else {
        budget_reserve(lua, decoded_bytes(text));
    }
    budget_allow_steps(budget_of(lua), text.length); /* each element of an array is one */
    return run_guarded(lua);
}

static int json_change_setting(lua_State *lua) {
    runner_of(lua)->has_changed_json = true;
    return run_guarded(lua);
}

/* A buffer that cjson kept would be counted by no meter. */
static int json_keep_buffer(lua_State *lua) {
    lua_pushboolean(lua, lua_isnoneornil(lua, 1) || (lua_toboolean(lua, 1) && !slice_is(slice_at(lua, 1), "off")));
    return 1;
}

static int json_new(lua_State *lua) {
    static const luaL_Reg guards[] = {
        {"encode", json_encode},
        {"decode", json_decode},
        {"new", json_new},
        {"encode_keep_buffer", json_keep_buffer},
        {"encode_sparse_array", json_change_setting},
        {"encode_max_depth", json_change_setting},
        {"decode_max_depth", json_change_setting},
        {"encode_number_precision", json_change_setting},
        {"encode_invalid_numbers", json_change_setting},
        {"decode_invalid_numbers", json_change_setting},
    };
    enum { CODEC = 1, SPARSE_SETTINGS };
    lua_settop(lua, 0);
    luaopen_cjson(lua);
    lua_getfield(lua, CODEC, "encode_sparse_array");
    lua_getfield(lua, CODEC, "encode_keep_buffer");
    lua_pushboolean(lua, false);
    lua_call(lua, 1, 0);

    for (size_t i = 0; i < COUNT_OF(guards); i++) {
        lua_getupvalue(lua, SPARSE_SETTINGS, SETTINGS_UPVALUE);
        lua_getfield(lua, CODEC, guards[i].name);
        lua_pushvalue(lua, SPARSE_SETTINGS);
        lua_pushcclosure(lua, guards[i].func, SPARSE_SETTINGS_UPVALUE);
        lua_setfield(lua, CODEC, guards[i].name);
    }
    lua_settop(lua, CODEC);
    return 1;
}

int open_json_library(lua_State *lua) {
    json_new(lua);
    lua_getfield(lua, 1, "encode");
    lua_getupvalue(lua, -1, SETTINGS_UPVALUE);
    lua_pushlstring(lua, lua_touserdata(lua, -1), lua_objlen(lua, -1));
    lua_setfield(lua, LUA_REGISTRYINDEX, DEFAULT_SETTINGS);
    lua_setfield(lua, LUA_REGISTRYINDEX, SHARED_SETTINGS);
    lua_settop(lua, 1);
    lua_setglobal(lua, "cjson");
    return 0;
}

void restore_json_settings(lua_State *lua) {
    lua_getfield(lua, LUA_REGISTRYINDEX, SHARED_SETTINGS);
    lua_getfield(lua, LUA_REGISTRYINDEX, DEFAULT_SETTINGS);
    slice_copy(lua_touserdata(lua, -2), slice_at(lua, -1));
    lua_pop(lua, 2);
}
