/* Converts command replies to Lua values, and a script's result to a reply. */
#include "server/script/convert.h"

#include <stdlib.h>

#include "common/invariant.h"
#include "common/number.h"
#include "server/script/budget.h"
#include "server/script/values.h"

enum { SLOTS_PER_LEVEL = 6, FORMAT_BYTES = 3 };

void convert_wrap(lua_State *lua, const char *name) {
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
}

/* From a reply to Lua. */

static void push_next(lua_State *lua, slice *rest);

static slice take_bytes(slice *rest, size_t length) {
    slice taken = {rest->data, length};
    *rest = slice_after(*rest, length + 2);
    return taken;
}

static slice take_line(slice *rest) {
    size_t length = 0;
    while (rest->data[length] != '\r') length++;
    return take_bytes(rest, length);
}

static int64_t integer_of(slice line) {
    int64_t value;
    bool is_integer = parse_integer(line, &value);
    INVARIANT(is_integer);
    return value;
}

static void push_wrapped(lua_State *lua, const char *name, slice text) {
    push_slice(lua, text);
    convert_wrap(lua, name);
}

static void push_verbatim(lua_State *lua, slice bytes) {
    push_wrapped(lua, "format", slice_first(bytes, FORMAT_BYTES));
    push_slice(lua, slice_after(bytes, FORMAT_BYTES + 1));
    lua_setfield(lua, -2, "string");
    convert_wrap(lua, "verbatim_string");
}

static void push_array(lua_State *lua, slice *rest, int count) {
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "in a reply");
    lua_createtable(lua, count, 0);
    for (int index = 1; index <= count; index++) {
        push_next(lua, rest);
        lua_rawseti(lua, -2, index);
    }
}

static void push_map_or_set(lua_State *lua, slice *rest, int count, bool is_map) {
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "in a reply");
    lua_createtable(lua, 0, count);
    for (int i = 0; i < count; i++) {
        push_next(lua, rest);
        if (is_map)
            push_next(lua, rest);
        else
            lua_pushboolean(lua, true);
        lua_rawset(lua, -3);
    }
    convert_wrap(lua, is_map ? "map" : "set");
}

static void push_sized(lua_State *lua, slice *rest, char type, int64_t size) {
    if (size < 0)
        lua_pushboolean(lua, false);
    else if (type == '$')
        push_slice(lua, take_bytes(rest, (size_t)size));
    else if (type == '=')
        push_verbatim(lua, take_bytes(rest, (size_t)size));
    else if (type == '%' || type == '~')
        push_map_or_set(lua, rest, (int)size, type == '%');
    else
        push_array(lua, rest, (int)size);
}

static void push_next(lua_State *lua, slice *rest) {
    char type = rest->data[0];
    slice line = slice_after(take_line(rest), 1);
    switch (type) {
    case ':': lua_pushnumber(lua, (lua_Number)integer_of(line)); break;
    case '+': push_wrapped(lua, "ok", line); break;
    case '-': push_wrapped(lua, "err", line); break;
    case '(': push_wrapped(lua, "big_number", line); break;
    case '_': lua_pushnil(lua); break;
    case '#': lua_pushboolean(lua, line.data[0] == 't'); break;
    case ',':
        lua_pushnumber(lua, strtod(line.data, NULL));
        convert_wrap(lua, "double");
        break;
    default: push_sized(lua, rest, type, integer_of(line));
    }
}

void convert_reply_to_lua(lua_State *lua, slice encoded) { push_next(lua, &encoded); }

/* From Lua to a reply. */

typedef struct writer {
    lua_State *lua;
    reply *reply;
    int script_protocol;
    int depth;
} writer;

static void write_top(writer *writer);

static void write_big_number(reply *reply, slice digits) {
    size_t start = reply_mark(reply);
    if (reply->protocol == 3) {
        reply_status(reply, digits);
        reply->bytes.data[start] = '(';
        return;
    }
    reply_bulk(reply, digits);
    char *end = reply->bytes.data + reply->bytes.length - 2;
    for (char *byte = end - digits.length; byte < end; byte++)
        if (*byte == '\r' || *byte == '\n') *byte = ' ';
}

static bool write_verbatim(writer *writer) {
    lua_State *lua = writer->lua;
    int table = lua_gettop(lua);
    if (!push_field(lua, table, "format", LUA_TSTRING) || !push_field(lua, table, "string", LUA_TSTRING)) return false;

    reply *reply = writer->reply;
    slice text = slice_at(lua, -1);
    reply_verbatim(reply, text);
    if (reply->protocol == 3) {
        char *format = reply->bytes.data + reply->bytes.length - 2 - text.length - 1 - FORMAT_BYTES;
        memset(format, ' ', FORMAT_BYTES);
        slice_copy(format, slice_first(slice_at(lua, -2), FORMAT_BYTES));
    }
    return true;
}

static void write_map_or_set(writer *writer, bool is_map) {
    lua_State *lua = writer->lua;
    int table = lua_gettop(lua);
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) count++;
    if (is_map)
        reply_map(writer->reply, count);
    else
        reply_set(writer->reply, count);

    for (lua_pushnil(lua); lua_next(lua, table); lua_settop(lua, table + 1)) {
        lua_pushvalue(lua, -2);
        write_top(writer);
        if (is_map) write_top(writer);
    }
}

/* Writes a table such as {err = "..."} or {map = {...}}, if it is one. */
static bool write_tagged(writer *writer, int table) {
    lua_State *lua = writer->lua;
    if (push_field(lua, table, "err", LUA_TSTRING))
        reply_error(writer->reply, "%s", lua_tostring(lua, -1));
    else if (push_field(lua, table, "ok", LUA_TSTRING))
        reply_status(writer->reply, slice_of(lua_tostring(lua, -1)));
    else if (push_field(lua, table, "double", LUA_TNUMBER))
        reply_double(writer->reply, lua_tonumber(lua, -1));
    else if (push_field(lua, table, "big_number", LUA_TSTRING))
        write_big_number(writer->reply, slice_at(lua, -1));
    else if (push_field(lua, table, "verbatim_string", LUA_TTABLE) && write_verbatim(writer))
        return true;
    else if (push_field(lua, table, "map", LUA_TTABLE))
        write_map_or_set(writer, true);
    else if (push_field(lua, table, "set", LUA_TTABLE))
        write_map_or_set(writer, false);
    else
        return false;
    return true;
}

/* An array ends at its first nil, which is usually just behind its length. */
static void write_array(writer *writer, int table, size_t length) {
    lua_State *lua = writer->lua;
    size_t mark = reply_mark(writer->reply);
    int count = 0;
    lua_settop(lua, table);
    reply_array(writer->reply, length);
    for (lua_rawgeti(lua, table, 1); !lua_isnil(lua, -1); lua_rawgeti(lua, table, ++count + 1)) write_top(writer);
    reply_recount(writer->reply, mark, length, (size_t)count);
}

/* For a short array, looking at its keys costs less than looking for each tag. */
static bool may_have_tag(lua_State *lua, int table, size_t length) {
    enum { SHORT_ARRAY = 8 };
    if (length > SHORT_ARRAY) return true;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING) continue;
        lua_pop(lua, 2);
        return true;
    }
    return false;
}

static void write_table(writer *writer) {
    lua_State *lua = writer->lua;
    if (++writer->depth > NESTING_LIMIT || !lua_checkstack(lua, SLOTS_PER_LEVEL))
        luaL_error(lua, "reached lua stack limit: a reply may nest %d tables deep", NESTING_LIMIT);
    int table = lua_gettop(lua);
    size_t length = lua_objlen(lua, table);
    if (!may_have_tag(lua, table, length) || !write_tagged(writer, table)) write_array(writer, table, length);
    lua_settop(lua, table);
    writer->depth--;
}

static void write_boolean(writer *writer, bool value) {
    if (writer->script_protocol == 3)
        reply_boolean(writer->reply, value);
    else if (value)
        reply_integer(writer->reply, 1);
    else
        reply_null(writer->reply);
}

static void write_top(writer *writer) {
    lua_State *lua = writer->lua;
    switch (lua_type(lua, -1)) {
    case LUA_TSTRING: reply_bulk(writer->reply, slice_at(lua, -1)); break;
    case LUA_TNUMBER: reply_integer(writer->reply, truncate_number(lua_tonumber(lua, -1))); break;
    case LUA_TBOOLEAN: write_boolean(writer, lua_toboolean(lua, -1)); break;
    case LUA_TTABLE: write_table(writer); break;
    default: reply_null(writer->reply);
    }
    lua_pop(lua, 1);
    /* Tables that share their parts can make a reply of any size from a small heap. */
    budget_step(lua);
}

void convert_lua_to_reply(lua_State *lua, reply *reply, int script_protocol) {
    write_top(&(writer){lua, reply, script_protocol});
}
