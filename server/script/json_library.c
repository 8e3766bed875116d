/* What lua-cjson needs to stay within a budget. It works in buffers of its own, which no meter sees and which a stopped
 * script would leak, and it ends the process if one passes 2 GB. So each job is sized up before it starts. */
#include "server/script/budget.h"
#include "server/script/libraries.h"
#include "server/script/values.h"

int luaopen_cjson(lua_State *lua);

enum {
    TEXT_LIMIT_BYTES = 128 * MIB, /* cjson sets aside six times a string's length, and counts in an int */
    ESCAPE_BYTES = 6,
    SCALAR_BYTES = 8,
    NULL_BYTES = 5,
};

typedef struct estimate {
    lua_State *lua;
    lua_Number sparse_ratio, sparse_safe;
    size_t bytes;
    int depth;
} estimate;

/* The error names the script's line, which is beyond the wrapper in sandbox.lua. */
static void refuse(lua_State *lua, const char *format, int number) {
    luaL_where(lua, 2);
    lua_pushfstring(lua, format, number);
    lua_concat(lua, 2);
    lua_error(lua);
}

static void add_bytes(estimate *estimate, lua_Number bytes) {
    if ((lua_Number)estimate->bytes + bytes > TEXT_LIMIT_BYTES)
        refuse(estimate->lua, "Cannot serialise, the text would be over %d bytes", TEXT_LIMIT_BYTES);
    estimate->bytes += (size_t)bytes;
}

static size_t quoted_bytes(slice text) {
    size_t bytes = text.length + 3;
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)text.data[i] < ' ' || text.data[i] == 0x7f) bytes += ESCAPE_BYTES - 1;
    return bytes;
}

/* Whether cjson would write the table as an array, with a null for each gap. */
static bool is_array(const estimate *estimate, const table_shape *shape) {
    return !shape->has_other_keys && (estimate->sparse_ratio == 0 || shape->highest_index <= estimate->sparse_safe ||
                                      shape->highest_index <= (lua_Number)shape->count * estimate->sparse_ratio);
}

static void add_value(estimate *estimate, int index);

static void add_table(estimate *estimate, int table) {
    lua_State *lua = estimate->lua;
    if (++estimate->depth > NESTING_LIMIT || !lua_checkstack(lua, 6))
        refuse(lua, "Cannot serialise, excessive nesting (%d)", estimate->depth);
    table_shape shape = {0};
    int key = lua_gettop(lua) + 1;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        table_shape_add(&shape, lua, key);
        if (shape.has_other_keys) add_value(estimate, key);
        add_value(estimate, key + 1);
    }
    if (is_array(estimate, &shape)) add_bytes(estimate, NULL_BYTES * (shape.highest_index - (lua_Number)shape.count));
    estimate->depth--;
}

static void add_value(estimate *estimate, int index) {
    lua_State *lua = estimate->lua;
    int type = lua_type(lua, index);
    add_bytes(estimate, type == LUA_TSTRING ? (lua_Number)quoted_bytes(slice_at(lua, index)) : SCALAR_BYTES);
    if (type == LUA_TTABLE) add_table(estimate, index);
    budget_step(lua);
}

/* Takes the value, and the three settings of encode_sparse_array. */
static int reserve_to_encode(lua_State *lua) {
    estimate estimate = {lua, .sparse_ratio = lua_tonumber(lua, 3), .sparse_safe = lua_tonumber(lua, 4)};
    add_value(&estimate, 1);
    budget_reserve(lua, 2 * estimate.bytes); /* the buffer, and the string made from it */
    return 0;
}

/* About what LuaJIT takes for what this character begins. */
static size_t heap_bytes_for(char character) {
    switch (character) {
    case '[':
    case '{': return 80;
    case ':': return 32;
    case '"': return 16;
    case ',': return 8;
    default: return 0;
    }
}

static int reserve_to_decode(lua_State *lua) {
    slice text = slice_at(lua, 1);
    size_t bytes = text.length;
    bool is_in_string = false;
    for (size_t i = 0; i < text.length; i++) {
        if (!is_in_string) bytes += heap_bytes_for(text.data[i]);
        if (text.data[i] == '"') is_in_string = !is_in_string;
        if (text.data[i] == '\\') i++;
    }
    budget_reserve(lua, bytes);
    return 0;
}

int open_json_library(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"open", luaopen_cjson},
        {"reserve_to_encode", reserve_to_encode},
        {"reserve_to_decode", reserve_to_decode},
        {0},
    };
    luaL_register(lua, "json", functions);
    return 0;
}
