/* Compiles and runs one script, and commits or undoes its writes. */
#include "server/script/runner.h"

#include "server/script/convert.h"
#include "server/script/libraries.h"
#include "server/script/patches.h"
#include "server/script/sandbox.h"
#include "server/script/shebang.h"
#include "server/script/values.h"

enum {
    SMALL_HEAP_BYTES = 512 * KIB,
    LARGE_HEAP_BYTES = 16 * MIB,
    IDLE_GARBAGE_BYTES = MIB,
    FIRST_KEY = 3, /* in EVAL's words */
};

/* What stays on the Lua stack between scripts, and what `invoke` closes over: a script needs no lookup by name. */
enum { ERROR_HANDLER_SLOT = 1, INVOKE_SLOT };
enum { KEYS_UPVALUE = 1, ARGV_UPVALUE };

static const char *chunk_name(const runner *runner) {
    return runner->kind == RUNS_FUNCTIONS ? "@user_function" : "@user_script";
}

static void push_array(lua_State *lua, const slice *items, size_t count) {
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_slice(lua, items[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
}

static void set_global_array(lua_State *lua, int name_upvalue, const slice *items, size_t count) {
    lua_pushvalue(lua, lua_upvalueindex(name_upvalue));
    push_array(lua, items, count);
    lua_rawset(lua, LUA_GLOBALSINDEX);
}

static int invoke(lua_State *lua) {
    runner *runner = runner_of(lua);
    const slice *keys = runner->call->args + FIRST_KEY, *arguments = keys + runner->key_count;
    size_t argument_count = runner->call->count - FIRST_KEY - runner->key_count;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, runner->script->function);
    if (runner->kind == RUNS_FUNCTIONS) {
        push_array(lua, keys, runner->key_count);
        push_array(lua, arguments, argument_count);
        lua_call(lua, 2, 1);
    } else {
        patches_set_read_only(runner->globals, false);
        set_global_array(lua, KEYS_UPVALUE, keys, runner->key_count);
        set_global_array(lua, ARGV_UPVALUE, arguments, argument_count);
        patches_set_read_only(runner->globals, true);
        lua_call(lua, 0, 1);
    }
    convert_lua_to_reply(lua, &runner->result, runner->session.reply.protocol);
    return 0;
}

const char *runner_push_error_text(lua_State *lua, int index) {
    switch (lua_type(lua, index)) {
    case LUA_TTABLE: return push_field(lua, index, "err", LUA_TSTRING) ? lua_tostring(lua, -1) : "ERR unknown error";
    case LUA_TBOOLEAN: return lua_toboolean(lua, index) ? "ERR true" : "ERR false";
    default:
        return lua_pushfstring(lua, "ERR %s",
                               lua_isstring(lua, index) ? lua_tostring(lua, index) : luaL_typename(lua, index));
    }
}

/* Names the function that raised the error or, if that is a built-in, its caller. */
static int describe_error(lua_State *lua) {
    const char *text = runner_push_error_text(lua, 1);
    lua_Debug frame = {.source = chunk_name(runner_of(lua))};
    for (int level = 1; level <= 2 && lua_getstack(lua, level, &frame); level++)
        if (lua_getinfo(lua, "Sl", &frame) && strcmp(frame.what, "C") != 0) break;
    push_slice(lua, runner_of(lua)->script->name);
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

void runner_init(runner *runner, const script_host *host, runner_kind kind) {
    meter *meter = &runner->budget.meter;
    *runner = (struct runner){
        .kind = kind,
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
    EVP_MD_CTX_free(runner->hasher);
    buffer_free(&runner->session.reply.bytes);
    buffer_free(&runner->scratch);
    buffer_free(&runner->result.bytes);
}

/* Only closing a state gives all of a large heap back to the system. That would lose what functions keep, so theirs is
 * closed only if they keep too much: garbage can double it. */
bool runner_needs_renewal(const runner *runner) {
    const budget *budget = &runner->budget;
    if (budget->verdict != WITHIN_BUDGET) return true;
    if (runner->kind == RUNS_SCRIPTS) return budget->peak_bytes > LARGE_HEAP_BYTES;
    return budget->limit_bytes && runner->collected_bytes > budget->limit_bytes / 2;
}

bool runner_is_worth_closing(const runner *runner) { return runner->budget.heap.bytes > SMALL_HEAP_BYTES; }

void runner_renew(runner *runner) {
    budget_close_state(&runner->budget);
    open_state(runner);
}

void runner_collect_garbage(runner *runner) {
    if (runner->budget.heap.bytes <= 2 * runner->collected_bytes + IDLE_GARBAGE_BYTES || runner_needs_renewal(runner))
        return;
    lua_gc(runner->budget.lua, LUA_GCCOLLECT, 0);
    runner->collected_bytes = budget_count_heap(&runner->budget);
}

bool runner_push_compiled(runner *runner, slice text) {
    runner_collect_garbage(runner);
    bool is_compiled = sandbox_compile(runner->budget.lua, shebang_skip(text), chunk_name(runner));
    budget_count_heap(&runner->budget);
    return is_compiled;
}

int runner_compile(runner *runner, slice text, reply *reply) {
    lua_State *lua = runner->budget.lua;
    if (runner_push_compiled(runner, text)) return luaL_ref(lua, LUA_REGISTRYINDEX);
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

/* A script with a shebang is taken to write unless it says otherwise, and is refused before it has done anything. */
static const char *refusal_to_flags(const call *call, unsigned flags, bool is_read_only) {
    store *store = call->store;
    if (!(flags & SCRIPT_HAS_SHEBANG) || flags & SCRIPT_NO_WRITES) return NULL;
    const char *redirection = dispatcher_redirection(call->dispatcher, call->session, WRITES);
    if (redirection) return redirection;
    if (store_is_replica(store)) return "READONLY Can not run script with write flag on readonly replica";
    const char *refusal = dispatcher_write_refusal(call->dispatcher);
    if (refusal) return refusal;
    if (is_read_only) return "ERR Can not execute a script with write flag using *_ro command.";
    return flags & SCRIPT_ALLOWS_OOM || script_memory_admits_start(store) ? NULL : OOM_ERROR;
}

static void count_stop(const runner *runner) {
    const script_host *host = runner->budget.host;
    verdict verdict = runner->budget.verdict;
    *(verdict == KILLED || verdict == SHUTTING_DOWN ? &host->counters->killed : &host->counters->over_budget) += 1;
    log_write(host->logger, LOG_WARNING, "%s %.*s was stopped, and its writes undone.",
              runner->kind == RUNS_FUNCTIONS ? "Function" : "Script", SLICE_QUOTE(runner->script->name));
}

void runner_run(runner *runner, script script, call *call, size_t key_count, bool is_read_only) {
    const char *refusal = refusal_to_flags(call, script.flags, is_read_only);
    if (refusal) {
        reply_error(call->reply, "%s", refusal);
        return;
    }
    if (is_read_only) script.flags |= SCRIPT_NO_WRITES;

    budget *budget = &runner->budget;
    prepare(runner, &script, call, key_count);
    store_begin_group(call->store);
    store_begin_undo(call->store);
    budget_open(budget);
    run_within_budget(runner);
    budget_close(budget);

    if (budget->verdict != WITHIN_BUDGET) {
        store_roll_back(call->store);
        budget_reply_verdict(budget, call->reply);
        count_stop(runner);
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
    runner_collect_garbage(runner);
    runner->script = NULL;
}

void runner_kill(runner *runner, call *call) {
    if (runner->budget.is_open) {
        runner->budget.verdict = KILLED;
        reply_ok(call->reply);
    } else if (call->dispatcher->depth > 1) {
        reply_error(call->reply, "%s", dispatcher_busy_error(call->dispatcher));
    } else {
        reply_error(call->reply, "NOTBUSY No scripts in execution right now.");
    }
}
