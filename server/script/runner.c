/* Compiles and runs one script, and commits or undoes its writes. */
#include "server/script/runner.h"

#include "server/script/convert.h"
#include "server/script/libraries.h"
#include "server/script/patches.h"
#include "server/script/sandbox.h"
#include "server/script/shebang.h"
#include "server/script/values.h"

enum {
    LARGE_HEAP_BYTES = 16 * MIB,
    IDLE_GARBAGE_BYTES = MIB,
    FIRST_KEY = 3, /* in EVAL's words */
};

/* What stays on the Lua stack between scripts, and what `invoke` closes over: a script needs no lookup by name. */
enum { ERROR_HANDLER_SLOT = 1, INVOKE_SLOT };
enum { KEYS_UPVALUE = 1, ARGV_UPVALUE };

#define CHUNK_NAME "@user_script"

static void set_global_array(lua_State *lua, int name_upvalue, const slice *items, size_t count) {
    lua_pushvalue(lua, lua_upvalueindex(name_upvalue));
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_slice(lua, items[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_rawset(lua, LUA_GLOBALSINDEX);
}

static int invoke(lua_State *lua) {
    runner *runner = runner_of(lua);
    const slice *keys = runner->call->args + FIRST_KEY;
    patches_set_read_only(runner->globals, false);
    set_global_array(lua, KEYS_UPVALUE, keys, runner->key_count);
    set_global_array(lua, ARGV_UPVALUE, keys + runner->key_count, runner->call->count - FIRST_KEY - runner->key_count);
    patches_set_read_only(runner->globals, true);

    lua_rawgeti(lua, LUA_REGISTRYINDEX, runner->script->function);
    lua_call(lua, 0, 1);
    convert_lua_to_reply(lua, &runner->result, runner->session.reply.protocol);
    return 0;
}

static const char *push_error_text(lua_State *lua) {
    switch (lua_type(lua, 1)) {
    case LUA_TTABLE: return push_field(lua, 1, "err", LUA_TSTRING) ? lua_tostring(lua, -1) : "ERR unknown error";
    case LUA_TBOOLEAN: return lua_toboolean(lua, 1) ? "ERR true" : "ERR false";
    default: return lua_pushfstring(lua, "ERR %s", lua_isstring(lua, 1) ? lua_tostring(lua, 1) : luaL_typename(lua, 1));
    }
}

/* Names the function that raised the error or, if that is a built-in, its caller. */
static int describe_error(lua_State *lua) {
    const char *text = push_error_text(lua);
    lua_Debug frame = {.source = CHUNK_NAME};
    for (int level = 1; level <= 2 && lua_getstack(lua, level, &frame); level++)
        if (lua_getinfo(lua, "Sl", &frame) && strcmp(frame.what, "C") != 0) break;
    push_slice(lua, runner_of(lua)->script->sha);
    lua_pushfstring(lua, "%s script: %s, on %s:%d.", text, lua_tostring(lua, -1), frame.source, frame.currentline);
    return 1;
}

static void open_state(runner *runner) {
    lua_State *lua = budget_create_state(&runner->budget);
    patches_check_layout(lua);
    sandbox_open(lua);
    runner->globals = lua_topointer(lua, LUA_GLOBALSINDEX);

    lua_pushcfunction(lua, describe_error);
    lua_pushliteral(lua, "KEYS");
    lua_pushliteral(lua, "ARGV");
    lua_pushcclosure(lua, invoke, ARGV_UPVALUE);
    runner->collected_bytes = budget_count_heap(&runner->budget);
}

void runner_init(runner *runner, const script_host *host) {
    meter *meter = &runner->budget.meter;
    *runner = (struct runner){
        .shared_random = {{0x330e, 0xabcd, 0x1234}},
        .scratch.meter = meter,
        .result.bytes.meter = meter,
    };
    budget_init(&runner->budget, host);
    session_init(&runner->session, meter);
    open_state(runner);
}

void runner_free(runner *runner) {
    budget_close_state(&runner->budget);
    buffer_free(&runner->session.reply.bytes);
    buffer_free(&runner->scratch);
    buffer_free(&runner->result.bytes);
}

bool runner_needs_renewal(const runner *runner) {
    const budget *budget = &runner->budget;
    return budget->verdict != WITHIN_BUDGET || budget->peak_bytes > LARGE_HEAP_BYTES;
}

void runner_renew(runner *runner) {
    budget_close_state(&runner->budget);
    open_state(runner);
}

/* Lua collects only while it allocates, so an idle node would keep the last script's garbage. */
static void collect_garbage(runner *runner) {
    if (runner->budget.heap.bytes <= 2 * runner->collected_bytes + IDLE_GARBAGE_BYTES || runner_needs_renewal(runner))
        return;
    lua_gc(runner->budget.lua, LUA_GCCOLLECT, 0);
    runner->collected_bytes = budget_count_heap(&runner->budget);
}

int runner_compile(runner *runner, slice text, reply *reply) {
    lua_State *lua = runner->budget.lua;
    collect_garbage(runner);
    bool is_compiled = sandbox_compile(lua, shebang_skip(text), CHUNK_NAME);
    budget_count_heap(&runner->budget);
    if (is_compiled) return luaL_ref(lua, LUA_REGISTRYINDEX);
    reply_error(reply, "ERR Error compiling script (new function): %s", lua_tostring(lua, -1));
    lua_pop(lua, 1);
    return 0;
}

void runner_forget(runner *runner, int function) { luaL_unref(runner->budget.lua, LUA_REGISTRYINDEX, function); }

static void prepare(runner *runner, const script *script, const call *call, size_t key_count) {
    runner->script = script;
    runner->call = call;
    runner->key_count = key_count;
    runner->session.user = call->session->user;
    runner->session.is_restricted = call->session->is_restricted;
    runner->session.database = call->session->database;
    runner->session.is_no_touch = call->session->is_no_touch;
    runner->session.reply.protocol = 2;
    runner->room = (script_memory){.allows_oom = script->flags & SCRIPT_ALLOWS_OOM};
    runner->random = &runner->shared_random;
    runner->result.protocol = call->reply->protocol;
}

/* Leaves the reply in `result`, unless the budget stops the script. */
static void run_within_budget(runner *runner) {
    if (setjmp(runner->budget.escape)) return;
    lua_State *lua = runner->budget.lua;
    lua_pushvalue(lua, INVOKE_SLOT);
    int status = lua_pcall(lua, 0, 0, ERROR_HANDLER_SLOT);
    if (status == 0) return;

    /* Only an ordinary error has been through the handler. */
    runner->result.bytes.length = 0;
    reply_error(&runner->result, "%s%s", status == LUA_ERRRUN ? "" : "ERR ", slice_at(lua, -1).data);
    lua_pop(lua, 1);
}

verdict runner_run(runner *runner, const script *script, call *call, size_t key_count) {
    budget *budget = &runner->budget;
    prepare(runner, script, call, key_count);
    store_begin_group(call->store);
    store_begin_undo(call->store);
    budget_open(budget);
    run_within_budget(runner);
    budget_close(budget);

    if (budget->verdict != WITHIN_BUDGET) {
        store_roll_back(call->store);
        budget_reply_verdict(budget, call->reply);
    } else if (!script_memory_admits_result(&runner->room, call->store)) {
        store_roll_back(call->store);
        reply_error(call->reply, SCRIPT_OOM_ERROR);
    } else {
        store_keep_changes(call->store);
        buffer_append(&call->reply->bytes, buffer_slice(&runner->result.bytes));
    }
    store_end_group(call->store);

    if (runner->has_changed_json && !runner_needs_renewal(runner)) restore_json_settings(budget->lua);
    runner->has_changed_json = false;
    buffer_clear(&runner->session.reply.bytes);
    buffer_clear(&runner->scratch);
    buffer_clear(&runner->result.bytes);
    collect_garbage(runner);
    return budget->verdict;
}
