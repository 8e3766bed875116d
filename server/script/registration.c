#include "server/script/registration.h"

#include <ctype.h>

#include "common/invariant.h"
#include "server/script/patches.h"
#include "server/script/shebang.h"
#include "server/script/values.h"

#define API "redis.register_function"

const char *registration_check_name(slice name) {
    bool is_valid = name.length;
    for (size_t i = 0; i < name.length; i++) is_valid &= isalnum((uint8_t)name.data[i]) || name.data[i] == '_';
    if (!is_valid)
        return "Library names can only contain letters, numbers, or underscores(_) and must be at least one character "
               "long";
    return name.length > LIBRARY_NAME_LIMIT_BYTES ? "The name of a library or a function is over 1024 bytes" : NULL;
}

/* Unlike luaL_error, it does not name the line. */
static _Noreturn void fail(lua_State *lua, const char *message) {
    lua_pushstring(lua, message);
    lua_error(lua);
    UNREACHABLE();
}

/* Where register_function keeps its arguments on the stack, in either form. */
enum { NAME_SLOT = 1, CALLBACK_SLOT, DESCRIPTION_SLOT, NAMED_SLOT, KEY_SLOT, VALUE_SLOT };

static unsigned read_flags(lua_State *lua) {
    if (!lua_istable(lua, VALUE_SLOT))
        fail(lua, "flags argument to " API " must be a table representing function flags");
    unsigned flags = 0;
    for (int i = 1; lua_rawgeti(lua, VALUE_SLOT, i), !lua_isnil(lua, -1); i++) {
        unsigned flag = script_flag_named(slice_at(lua, -1));
        if (!flag) fail(lua, "unknown flag given");
        flags |= flag;
        lua_pop(lua, 1);
    }
    return flags;
}

static void keep_value(lua_State *lua, int slot, bool has_right_type, const char *error) {
    if (!has_right_type) fail(lua, error);
    lua_replace(lua, slot);
}

/* Moves the table's fields into their slots, and returns the flags. */
static unsigned unpack_named_arguments(lua_State *lua) {
    if (!lua_istable(lua, 1))
        fail(lua, "calling " API " with a single argument is only applicable to Lua table (representing named "
                  "arguments).");
    for (int slot = 1; slot < NAMED_SLOT; slot++) {
        lua_pushnil(lua);
        lua_insert(lua, 1);
    }
    unsigned flags = 0;
    for (lua_pushnil(lua); lua_next(lua, NAMED_SLOT); lua_settop(lua, KEY_SLOT)) {
        if (!lua_isstring(lua, KEY_SLOT)) fail(lua, "named argument key given to " API " is not a string");
        slice key = slice_at(lua, KEY_SLOT);
        bool is_text = lua_isstring(lua, VALUE_SLOT);
        if (slice_is(key, "function_name"))
            keep_value(lua, NAME_SLOT, is_text, "function_name argument given to " API " must be a string");
        else if (slice_is(key, "description"))
            keep_value(lua, DESCRIPTION_SLOT, is_text, "description argument given to " API " must be a string");
        else if (slice_is(key, "callback"))
            keep_value(lua, CALLBACK_SLOT, lua_isfunction(lua, VALUE_SLOT),
                       "callback argument given to " API " must be a function");
        else if (slice_is(key, "flags"))
            flags = read_flags(lua);
        else
            fail(lua, "unknown argument given to " API);
    }
    if (lua_isnil(lua, NAME_SLOT)) fail(lua, API " must get a function name argument");
    if (lua_isnil(lua, CALLBACK_SLOT)) fail(lua, API " must get a callback argument");
    return flags;
}

static function_declaration read_declaration(lua_State *lua) {
    int count = lua_gettop(lua);
    if (count != 1 && count != 2) fail(lua, "wrong number of arguments to " API);
    unsigned flags = count == 1 ? unpack_named_arguments(lua) : 0;
    if (!lua_isstring(lua, NAME_SLOT)) fail(lua, "first argument to " API " must be a string");
    if (!lua_isfunction(lua, CALLBACK_SLOT)) fail(lua, "second argument to " API " must be a function");
    return (function_declaration){slice_at(lua, NAME_SLOT), slice_at(lua, DESCRIPTION_SLOT),
                                  lua_isstring(lua, DESCRIPTION_SLOT), flags};
}

static int register_function(lua_State *lua) {
    runner *runner = runner_of(lua);
    if (!runner->draft) fail(lua, API " can only be called on FUNCTION LOAD command");
    function_declaration declared = read_declaration(lua);
    const char *refusal = registration_check_name(declared.name);
    if (refusal) fail(lua, refusal);
    if (runner->drafts->bytes + declared.description.length > LIBRARIES_LIMIT_BYTES) fail(lua, LIBRARIES_FULL_PROBLEM);

    library_function *added = library_set_add_function(runner->drafts, runner->draft, declared);
    if (!added) fail(lua, "Function already exists in the library");
    lua_pushvalue(lua, CALLBACK_SLOT);
    added->compiled = luaL_ref(lua, LUA_REGISTRYINDEX);
    return 0;
}

/* Makes the table on top of the stack read-only, and reading what it lacks an error, as with the globals. */
static void protect(lua_State *lua) {
    lua_getmetatable(lua, LUA_GLOBALSINDEX);
    lua_setmetatable(lua, -2);
    patches_set_read_only(lua_topointer(lua, -1), true);
}

static void push_first_globals(lua_State *lua) {
    static const char *const kept[] = {
        "log",           "LOG_DEBUG",         "LOG_VERBOSE", "LOG_NOTICE",     "LOG_WARNING",
        "REDIS_VERSION", "REDIS_VERSION_NUM", "SERVER_NAME", "VALKEY_VERSION", "VALKEY_VERSION_NUM",
    };
    enum { USUAL_GLOBALS = 64 }; /* at most */
    lua_createtable(lua, 0, USUAL_GLOBALS);
    lua_getglobal(lua, "redis");
    lua_createtable(lua, 0, COUNT_OF(kept) + 1);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        lua_getfield(lua, -2, kept[i]);
        lua_setfield(lua, -2, kept[i]);
    }
    lua_pushcfunction(lua, register_function);
    lua_setfield(lua, -2, "register_function");
    protect(lua);
    lua_remove(lua, -2);

    lua_pushvalue(lua, -1);
    lua_setfield(lua, -3, "redis");
    lua_setfield(lua, -2, "server");
    protect(lua);
}

static void copy_usual_globals(lua_State *lua, int table) {
    patches_set_read_only(lua_topointer(lua, table), false);
    for (lua_pushnil(lua); lua_next(lua, LUA_GLOBALSINDEX);) {
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
        lua_rawset(lua, table);
    }
    patches_set_read_only(lua_topointer(lua, table), true);
}

/* Takes the compiled code. */
static int run_code(lua_State *lua) {
    enum { CODE = 1, GLOBALS };
    push_first_globals(lua);
    lua_pushvalue(lua, GLOBALS);
    lua_setfenv(lua, CODE);
    lua_pushvalue(lua, CODE);
    lua_call(lua, 0, 0);
    copy_usual_globals(lua, GLOBALS);
    return 0;
}

/* Pops the compiled code. If the budget stops it, the stack is of no further use. */
static bool run_within_budget(runner *runner, buffer *problem) {
    if (setjmp(runner->budget.escape)) {
        buffer_print(problem, "Error registering functions: ERR FUNCTION LOAD %s",
                     runner->budget.verdict == OUT_OF_TIME ? "timeout" : "needs too much memory (script-max-memory)");
        return false;
    }
    lua_State *lua = runner->budget.lua;
    int top = lua_gettop(lua) - 1;
    lua_pushcfunction(lua, run_code);
    lua_insert(lua, -2);
    bool has_run = lua_pcall(lua, 1, 0, 0) == 0;
    if (!has_run) {
        const char *error = runner_push_error_text(lua, top + 1);
        buffer_print(problem, "Error registering functions: %s", error);
    }
    lua_settop(lua, top);
    return has_run;
}

bool registration_run(runner *runner, library_set *drafts, library *draft, int64_t *time_left_ms, buffer *problem) {
    budget *budget = &runner->budget;
    if (!runner_push_compiled(runner, draft->code)) {
        buffer_print(problem, "Error compiling function: %s", lua_tostring(budget->lua, -1));
        lua_pop(budget->lua, 1);
        return false;
    }
    runner->drafts = drafts;
    runner->draft = draft;
    cluster_clock *clock = budget->host->clock;
    clock_tick(clock);
    budget_open(budget);
    if (!budget->max_time_ms || budget->max_time_ms > *time_left_ms) budget->max_time_ms = MAX(*time_left_ms, 1);
    budget->busy_after_ms = 0;
    bool has_run = run_within_budget(runner, problem);
    budget_close(budget);
    clock_tick(clock);
    *time_left_ms -= clock->local_ms - budget->started_ms;
    runner->draft = NULL;
    buffer_clear(&runner->scratch);
    runner_collect_garbage(runner);

    if (has_run && !draft->function_count) buffer_print(problem, "No functions registered");
    return has_run && draft->function_count;
}
