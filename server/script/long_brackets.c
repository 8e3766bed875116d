/* Rewrites a script's long brackets, so that Debian's Lua accepts what Redis's does. */
#include "server/script/long_brackets.h"

#include "server/script/values.h"

/* The length of the long bracket that the text starts with, or 0. `edge` is `[` or `]`. */
static size_t bracket_length(slice text, char edge) {
    if (!text.length || text.data[0] != edge) return 0;
    size_t end = 1;
    while (end < text.length && text.data[end] == '=') end++;
    return end < text.length && text.data[end] == edge ? end + 1 : 0;
}

static void add_bracket(luaL_Buffer *output, char edge, size_t level) {
    luaL_addchar(output, edge);
    while (level--) luaL_addchar(output, '=');
    luaL_addchar(output, edge);
}

/* These two take text that starts with a token, and return its length. */

static size_t add_long_string(luaL_Buffer *output, slice text, size_t bracket_bytes) {
    size_t end = bracket_bytes, run = 0, longest_run = 0;
    for (; end < text.length && bracket_length(slice_after(text, end), ']') != bracket_bytes; end++) {
        run = text.data[end] == '=' ? run + 1 : 0;
        longest_run = MAX(longest_run, run);
    }
    size_t level = bracket_bytes > 2 ? bracket_bytes - 2 : longest_run + 1;
    add_bracket(output, '[', level);
    luaL_addlstring(output, text.data + bracket_bytes, end - bracket_bytes);
    if (end == text.length) return end;
    add_bracket(output, ']', level);
    return end + bracket_bytes;
}

/* A quoted string or a comment of one line is passed over whole, and so are the dashes before a long comment. */
static size_t plain_length(slice text) {
    size_t end = 1;
    if (text.data[0] == '"' || text.data[0] == '\'') {
        while (end < text.length && text.data[end] != text.data[0]) end += text.data[end] == '\\' ? 2 : 1;
        return MIN(end + 1, text.length);
    }
    if (!slice_starts_with(text, SLICE("--"))) return 1;
    if (bracket_length(slice_after(text, 2), '[')) return 2;
    while (end < text.length && text.data[end] != '\n' && text.data[end] != '\r') end++;
    return end;
}

void push_with_wider_brackets(lua_State *lua, slice text) {
    luaL_Buffer output;
    luaL_buffinit(lua, &output);
    while (text.length) {
        size_t bracket_bytes = bracket_length(text, '[');
        size_t length = bracket_bytes ? add_long_string(&output, text, bracket_bytes) : plain_length(text);
        if (!bracket_bytes) luaL_addlstring(&output, text.data, length);
        text = slice_after(text, length);
    }
    luaL_pushresult(&output);
}
