/* The functions of `string` that take a pattern, on a matcher that the budget can stop; and string.rep, whose original
 * loops once for each copy even of an empty string. */
#include "server/script/libraries.h"
#include "server/script/pattern.h"
#include "server/script/runner.h"
#include "server/script/values.h"

/* If the pattern has no captures, the whole match counts as the first. */
static void push_capture(const matcher *matcher, int index, slice whole) {
    lua_State *lua = matcher->lua;
    if (index >= matcher->capture_count) {
        if (index) luaL_error(lua, "invalid capture index");
        push_slice(lua, whole);
        return;
    }
    const capture *wanted = &matcher->captures[index];
    switch (wanted->state) {
    case CAPTURE_CLOSED: push_slice(lua, wanted->text); break;
    case CAPTURE_POSITION: lua_pushinteger(lua, wanted->text.data - matcher->start + 1); break;
    case CAPTURE_OPEN: luaL_error(lua, "unfinished capture");
    }
}

static int push_captures(const matcher *matcher, slice whole) {
    int count = MAX(matcher->capture_count, 1);
    if (count > 1) luaL_checkstack(matcher->lua, count, "too many captures");
    for (int index = 0; index < count; index++) push_capture(matcher, index, whole);
    return count;
}

/* Takes a subject, a pattern and a position, which counts from the end if it is negative. */
static bool search(lua_State *lua, matcher *matcher, bool may_be_plain, slice *found) {
    slice subject = check_slice(lua, 1), pattern = check_slice(lua, 2);
    lua_Integer position = luaL_optinteger(lua, 3, 1);
    if (position < 0) position += (lua_Integer)subject.length + 1;
    slice rest = slice_after(subject, MIN((size_t)MAX(position, 1) - 1, subject.length));
    matcher_init(matcher, lua, subject);

    if (may_be_plain && (lua_toboolean(lua, 4) || !strpbrk(pattern.data, "%.[(^$*+-?"))) {
        *found = (slice){memmem(rest.data, rest.length, pattern.data, pattern.length), pattern.length};
        return found->data;
    }
    bool is_anchored = *pattern.data == '^';
    return matcher_find(matcher, rest.data, pattern.data + is_anchored, is_anchored, found);
}

static int return_nil(lua_State *lua) {
    lua_pushnil(lua);
    return 1;
}

static int string_find(lua_State *lua) {
    matcher matcher;
    slice found;
    if (!search(lua, &matcher, true, &found)) return return_nil(lua);
    lua_pushinteger(lua, found.data - matcher.start + 1);
    lua_pushinteger(lua, found.data + found.length - matcher.start);
    return 2 + (matcher.capture_count ? push_captures(&matcher, found) : 0);
}

static int string_match(lua_State *lua) {
    matcher matcher;
    slice found;
    return search(lua, &matcher, false, &found) ? push_captures(&matcher, found) : return_nil(lua);
}

enum { SUBJECT_UPVALUE = 1, PATTERN_UPVALUE, OFFSET_UPVALUE };

static int next_match(lua_State *lua) {
    slice subject = slice_at(lua, lua_upvalueindex(SUBJECT_UPVALUE)), found;
    const char *pattern = lua_tostring(lua, lua_upvalueindex(PATTERN_UPVALUE));
    size_t offset = (size_t)lua_tointeger(lua, lua_upvalueindex(OFFSET_UPVALUE));
    matcher matcher;
    matcher_init(&matcher, lua, subject);
    if (offset > subject.length || !matcher_find(&matcher, subject.data + offset, pattern, false, &found)) return 0;
    lua_pushinteger(lua, found.data - subject.data + (lua_Integer)MAX(found.length, 1));
    lua_replace(lua, lua_upvalueindex(OFFSET_UPVALUE));
    return push_captures(&matcher, found);
}

static int string_gmatch(lua_State *lua) {
    check_slice(lua, 1);
    check_slice(lua, 2);
    lua_settop(lua, PATTERN_UPVALUE);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, next_match, OFFSET_UPVALUE);
    return 1;
}

enum { REPLACEMENT_ARGUMENT = 3 };

/* luaL_addlstring goes byte by byte. */
static void add_slice(luaL_Buffer *output, slice text) {
    if (text.length <= (size_t)(output->buffer + sizeof output->buffer - output->p)) {
        output->p = slice_copy(output->p, text);
        return;
    }
    push_slice(output->L, text);
    luaL_addvalue(output);
}

/* A `%` at the very end stands for the NUL after it. */
static void add_template(const matcher *matcher, luaL_Buffer *output, slice template, slice found) {
    for (size_t i = 0; i < template.length; i++) {
        bool is_escaped = template.data[i] == '%';
        if (is_escaped) budget_step_time(budget_of(matcher->lua));
        char byte = template.data[i += is_escaped];
        if (!is_escaped || byte < '0' || byte > '9') {
            luaL_addchar(output, byte);
        } else if (byte == '0') {
            add_slice(output, found);
        } else {
            push_capture(matcher, byte - '1', found);
            luaL_addvalue(output);
        }
    }
}

/* From a function or a table. With nil or false, the match stays. */
static void add_computed(const matcher *matcher, luaL_Buffer *output, slice found) {
    lua_State *lua = matcher->lua;
    if (lua_isfunction(lua, REPLACEMENT_ARGUMENT)) {
        lua_pushvalue(lua, REPLACEMENT_ARGUMENT);
        lua_call(lua, push_captures(matcher, found), 1);
    } else {
        budget_check_stack(budget_of(lua)); /* __index may call gsub */
        push_capture(matcher, 0, found);
        lua_gettable(lua, REPLACEMENT_ARGUMENT);
    }
    if (lua_isstring(lua, -1)) {
        luaL_addvalue(output);
        return;
    }
    if (lua_toboolean(lua, -1)) luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    lua_pop(lua, 1);
    add_slice(output, found);
}

static int string_gsub(lua_State *lua) {
    slice subject = check_slice(lua, 1), found;
    const char *pattern = luaL_checkstring(lua, 2);
    int64_t most = lua_isnoneornil(lua, 4) ? INT64_MAX : luaL_checkint(lua, 4), count = 0;
    bool is_template = lua_isstring(lua, REPLACEMENT_ARGUMENT), is_anchored = *pattern == '^';
    luaL_argcheck(lua,
                  is_template || lua_isfunction(lua, REPLACEMENT_ARGUMENT) || lua_istable(lua, REPLACEMENT_ARGUMENT),
                  REPLACEMENT_ARGUMENT, "string/function/table expected");
    slice template = slice_at(lua, REPLACEMENT_ARGUMENT);
    if (is_anchored) most = MIN(most, 1);

    matcher matcher;
    matcher_init(&matcher, lua, subject);
    luaL_Buffer output;
    luaL_buffinit(lua, &output);
    const char *kept = subject.data; /* from here on, the subject is not yet in the output */
    for (const char *from = kept; count < most && from <= matcher.end; from = found.data + MAX(found.length, 1)) {
        if (!matcher_find(&matcher, from, pattern + is_anchored, is_anchored, &found)) break;
        add_slice(&output, (slice){kept, (size_t)(found.data - kept)});
        if (is_template)
            add_template(&matcher, &output, template, found);
        else
            add_computed(&matcher, &output, found);
        kept = found.data + found.length;
        count++;
    }
    add_slice(&output, (slice){kept, (size_t)(matcher.end - kept)});
    luaL_pushresult(&output);
    lua_pushinteger(lua, count);
    return 2;
}

static int string_rep(lua_State *lua) {
    slice text = check_slice(lua, 1);
    int count = luaL_checkint(lua, 2);
    size_t length;
    if (__builtin_mul_overflow(text.length, (size_t)MAX(count, 0), &length)) length = SIZE_MAX;
    budget_reserve(lua, length);

    buffer *scratch = &runner_of(lua)->scratch;
    scratch->length = 0;
    char *copies = buffer_extend(scratch, length);
    slice_copy(copies, slice_first(text, length));
    for (size_t done = text.length; done < length; done *= 2) memcpy(copies + done, copies, MIN(done, length - done));
    push_slice(lua, buffer_slice(scratch));
    buffer_clear(scratch);
    return 1;
}

int open_string_library(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"find", string_find}, {"match", string_match}, {"gmatch", string_gmatch},
        {"gsub", string_gsub}, {"rep", string_rep},     {0},
    };
    luaL_register(lua, "string", functions);
    lua_getfield(lua, -1, "gmatch");
    lua_setfield(lua, -2, "gfind");
    return 0;
}
