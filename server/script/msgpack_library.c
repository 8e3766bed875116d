/* `cmsgpack`: MessagePack, without its binary and extension types. */
#include "server/script/libraries.h"
#include "server/script/reals.h"
#include "server/script/runner.h"
#include "server/script/values.h"

/* Tags. Each run of them takes a number of twice as many bytes as the one before. */
enum {
    SHORT_MAP = 0x80,
    SHORT_ARRAY = 0x90,
    SHORT_STRING = 0xa0,
    NIL = 0xc0,
    FALSE = 0xc2,
    TRUE = 0xc3,
    FLOAT_32 = 0xca,
    FLOAT_64 = 0xcb,
    UNSIGNED_8 = 0xcc,
    SIGNED_8 = 0xd0,
    SIGNED_64 = 0xd3,
    STRING_8 = 0xd9,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
    SHORT_NEGATIVE = 0xe0,
};

/* Deeper tables are packed as nil, as scripts expect. That also ends a cycle. */
enum { PACKED_DEPTH_LIMIT = 16 };

typedef struct packer {
    lua_State *lua;
    buffer *output;
} packer;

static void put_tag(packer *packer, int tag) { buffer_append_byte(packer->output, (char)tag); }

/* Writes `bits` under the first tag of a run whose size holds `magnitude`. */
static void put_smallest(packer *packer, int tag, size_t size, uint64_t magnitude, uint64_t bits) {
    for (; size < sizeof magnitude && magnitude >> (8 * size); size *= 2) tag++;
    put_tag(packer, tag);
    binary_append(packer->output, bits, size, HIGH_BYTE_FIRST);
}

static void put_length(packer *packer, size_t length, int short_tag, size_t short_limit, int tag, size_t size) {
    if (length < short_limit)
        put_tag(packer, short_tag + (int)length);
    else
        put_smallest(packer, tag, size, length, length);
}

static void pack_number(packer *packer, lua_Number number) {
    int64_t integer = truncate_number(number);
    uint64_t bits = (uint64_t)integer;
    if ((lua_Number)integer != number) {
        bool is_narrow = (float)number == number;
        put_tag(packer, is_narrow ? FLOAT_32 : FLOAT_64);
        binary_append_real(packer->output, number, is_narrow ? sizeof(float) : sizeof(double), HIGH_BYTE_FIRST);
    } else if (integer >= -32 && integer < SHORT_MAP) {
        put_tag(packer, (int)integer);
    } else if (integer > 0) {
        put_smallest(packer, UNSIGNED_8, 1, bits, bits);
    } else {
        put_smallest(packer, SIGNED_8, 1, ~bits << 1, bits);
    }
}

static void pack_string(packer *packer, slice text) {
    put_length(packer, text.length, SHORT_STRING, 32, STRING_8, 1);
    buffer_append(packer->output, text);
}

static void pack_value(packer *packer, int index, int depth);

static void pack_table(packer *packer, int table, int depth) {
    lua_State *lua = packer->lua;
    luaL_checkstack(lua, 4, "in cmsgpack.pack");
    int top = lua_gettop(lua);
    table_shape shape = {0};
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) table_shape_add(&shape, lua, top + 1);

    if (!shape.has_other_keys && shape.highest_index == (lua_Number)shape.count) {
        put_length(packer, shape.count, SHORT_ARRAY, 16, ARRAY_16, 2);
        for (int index = 1; index <= (int)shape.count; index++, lua_pop(lua, 1)) {
            lua_rawgeti(lua, table, index);
            pack_value(packer, top + 1, depth + 1);
        }
        return;
    }
    put_length(packer, shape.count, SHORT_MAP, 16, MAP_16, 2);
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        pack_value(packer, top + 1, depth + 1);
        pack_value(packer, top + 2, depth + 1);
    }
}

static void pack_value(packer *packer, int index, int depth) {
    lua_State *lua = packer->lua;
    int type = lua_type(lua, index);
    if (type == LUA_TSTRING)
        pack_string(packer, slice_at(lua, index));
    else if (type == LUA_TNUMBER)
        pack_number(packer, lua_tonumber(lua, index));
    else if (type == LUA_TBOOLEAN)
        put_tag(packer, lua_toboolean(lua, index) ? TRUE : FALSE);
    else if (type == LUA_TTABLE && depth < PACKED_DEPTH_LIMIT)
        pack_table(packer, index, depth);
    else
        put_tag(packer, NIL);
    budget_step(lua);
}

static int msgpack_pack(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_argcheck(lua, count > 0, 0, "MessagePack pack needs input.");
    packer packer = {lua, &runner_of(lua)->scratch};
    packer.output->length = 0;
    for (int index = 1; index <= count; index++) pack_value(&packer, index, 0);
    push_slice(lua, buffer_slice(packer.output));
    buffer_clear(packer.output);
    return 1;
}

typedef struct unpacker {
    lua_State *lua;
    slice rest;
    int depth;
} unpacker;

static slice take(unpacker *unpacker, size_t length) {
    if (length > unpacker->rest.length) luaL_error(unpacker->lua, "Missing bytes in input.");
    slice taken = slice_first(unpacker->rest, length);
    unpacker->rest = slice_after(unpacker->rest, length);
    return taken;
}

static uint64_t take_unsigned(unpacker *unpacker, size_t size) {
    return binary_unsigned(take(unpacker, size), HIGH_BYTE_FIRST);
}

static void unpack_value(unpacker *unpacker);

static void unpack_table(unpacker *unpacker, size_t count, bool is_map) {
    lua_State *lua = unpacker->lua;
    if (++unpacker->depth > NESTING_LIMIT) luaL_error(lua, "Input nests more than %d tables deep.", NESTING_LIMIT);
    lua_newtable(lua);
    for (size_t i = 0; i < count; i++) {
        if (is_map)
            unpack_value(unpacker);
        else
            lua_pushnumber(lua, (lua_Number)i + 1);
        unpack_value(unpacker);
        lua_rawset(lua, -3);
    }
    unpacker->depth--;
}

/* For the tags from NIL up to the short negative integers. */
static void unpack_long_form(unpacker *unpacker, int tag) {
    lua_State *lua = unpacker->lua;
    if (tag == NIL)
        lua_pushnil(lua);
    else if (tag == FALSE || tag == TRUE)
        lua_pushboolean(lua, tag == TRUE);
    else if (tag < FLOAT_32 || (tag > SIGNED_64 && tag < STRING_8))
        luaL_error(lua, "Bad data format in input.");
    else if (tag < UNSIGNED_8)
        lua_pushnumber(lua, binary_to_real(take(unpacker, 4U << (tag - FLOAT_32)), HIGH_BYTE_FIRST));
    else if (tag < SIGNED_8)
        lua_pushnumber(lua, (lua_Number)take_unsigned(unpacker, 1U << (tag - UNSIGNED_8)));
    else if (tag < STRING_8)
        lua_pushnumber(lua, (lua_Number)binary_signed(take(unpacker, 1U << (tag - SIGNED_8)), HIGH_BYTE_FIRST));
    else if (tag < ARRAY_16)
        push_slice(lua, take(unpacker, take_unsigned(unpacker, 1U << (tag - STRING_8))));
    else if (tag < MAP_16)
        unpack_table(unpacker, take_unsigned(unpacker, 2U << (tag - ARRAY_16)), false);
    else
        unpack_table(unpacker, take_unsigned(unpacker, 2U << (tag - MAP_16)), true);
}

static void unpack_value(unpacker *unpacker) {
    lua_State *lua = unpacker->lua;
    luaL_checkstack(lua, 3, "too many return values at once; use unpack_one or unpack_limit instead.");
    int tag = (int)take_unsigned(unpacker, 1);
    if (tag < SHORT_MAP || tag >= SHORT_NEGATIVE)
        lua_pushinteger(lua, (int8_t)tag);
    else if (tag < SHORT_ARRAY)
        unpack_table(unpacker, (size_t)tag - SHORT_MAP, true);
    else if (tag < SHORT_STRING)
        unpack_table(unpacker, (size_t)tag - SHORT_ARRAY, false);
    else if (tag < NIL)
        push_slice(lua, take(unpacker, (size_t)tag - SHORT_STRING));
    else
        unpack_long_form(unpacker, tag);
    budget_step(lua);
}

/* With neither a limit nor an offset, returns all values. Otherwise they follow the next offset, or -1 at the end. */
static int unpack_values(lua_State *lua, int limit, int offset) {
    slice input = check_slice(lua, 1);
    if (offset < 0 || limit < 0)
        return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.", offset, limit);
    if ((size_t)offset > input.length)
        return luaL_error(lua, "Start offset %d greater than input length %d.", offset, (int)input.length);

    bool takes_all = !limit && !offset;
    unpacker unpacker = {lua, slice_after(input, (size_t)offset)};
    lua_settop(lua, 1);
    int count = 0;
    for (; unpacker.rest.length && (takes_all || count < limit); count++) unpack_value(&unpacker);
    if (takes_all) return count;

    lua_pushinteger(lua, unpacker.rest.length ? unpacker.rest.data - input.data : -1);
    lua_insert(lua, 2);
    return count + 1;
}

static int msgpack_unpack(lua_State *lua) { return unpack_values(lua, 0, 0); }

static int msgpack_unpack_one(lua_State *lua) { return unpack_values(lua, 1, luaL_optint(lua, 2, 0)); }

static int msgpack_unpack_limit(lua_State *lua) {
    return unpack_values(lua, luaL_checkint(lua, 2), luaL_optint(lua, 3, 0));
}

int open_msgpack_library(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"pack", msgpack_pack},
        {"unpack", msgpack_unpack},
        {"unpack_one", msgpack_unpack_one},
        {"unpack_limit", msgpack_unpack_limit},
        {0},
    };
    luaL_register(lua, "cmsgpack", functions);
    static const char *const labels[][2] = {
        {"_NAME", "cmsgpack"},
        {"_VERSION", "lua-cmsgpack 0.4.0"}, /* whose behaviour this has */
        {"_DESCRIPTION", "MessagePack for scripts"},
        {"_COPYRIGHT", "That of Lapse"},
    };
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        lua_pushstring(lua, labels[i][1]);
        lua_setfield(lua, -2, labels[i][0]);
    }
    return 0;
}
