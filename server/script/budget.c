#include "server/script/budget.h"

#include <sys/resource.h>

#include "common/invariant.h"

enum {
    STEPS_PER_CHECK = 500,
    SLOW_ALLOCATION_BYTES = 256 * KIB, /* filling this much takes longer than STEPS_PER_CHECK instructions */
    ESTIMATE_MARGIN = 3,

    /* LuaJIT does not bound recursion through C, as by gsub, which takes 9 KB a level. Scripts get a part of the stack,
     * and the rest is for what can pile up between two checks. */
    USUAL_STACK_BYTES = 8 * MIB,
    STACK_PARTS = 4,
};

static _Noreturn void stop(budget *budget, verdict verdict) {
    budget->verdict = verdict;
    longjmp(budget->escape, 1);
}

static size_t used_bytes(const budget *budget) {
    return MAX(budget->meter.bytes, budget->base_bytes) - budget->base_bytes + budget->written_bytes;
}

static void on_instructions(lua_State *lua, lua_Debug *event) {
    (void)event;
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, STEPS_PER_CHECK);
    budget_check(lua);
}

static void admit(budget *budget, size_t growth_bytes) {
    size_t bytes = used_bytes(budget) + growth_bytes;
    if (bytes > budget->stop_at_bytes) stop(budget, OUT_OF_MEMORY);
    if (bytes > budget->collect_at_bytes || growth_bytes >= SLOW_ALLOCATION_BYTES)
        lua_sethook(budget->lua, on_instructions, LUA_MASKCOUNT, 1);
    budget->peak_bytes = MAX(budget->peak_bytes, bytes - budget->written_bytes);
}

static void *allocate(void *context, void *block, size_t old_size, size_t new_size) {
    budget *budget = context;
    if (new_size > old_size && budget->is_open) admit(budget, new_size - old_size);
    void *resized = budget->allocate(budget->arena, block, old_size, new_size);
    if (!resized && new_size) {
        if (budget->is_open) stop(budget, OUT_OF_MEMORY);
        return NULL;
    }
    if (new_size > old_size)
        meter_add(&budget->heap, new_size - old_size);
    else
        meter_subtract(&budget->heap, old_size - new_size);
    return resized;
}

void budget_init(budget *budget, const script_host *host) {
    struct rlimit stack = {.rlim_cur = USUAL_STACK_BYTES};
    getrlimit(RLIMIT_STACK, &stack);
    *budget = (struct budget){
        .host = host,
        .stack_limit_bytes = MIN(stack.rlim_cur, USUAL_STACK_BYTES) / STACK_PARTS,
        .meter.parent = &host->dispatcher->store->host.account->scripts,
        .heap.parent = &budget->meter,
    };
}

void budget_adopt_state(budget *budget, lua_State *lua) {
    budget->lua = lua;
    budget->allocate = lua_getallocf(lua, &budget->arena);
    meter_add(&budget->heap, (size_t)lua_gc(lua, LUA_GCCOUNT, 0) * KIB + (size_t)lua_gc(lua, LUA_GCCOUNTB, 0));
    lua_setallocf(lua, allocate, budget);
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, STEPS_PER_CHECK);
}

void budget_close_state(budget *budget) {
    /* LuaJIT unmaps its arena only if it finds its own allocator in place. */
    lua_setallocf(budget->lua, budget->allocate, budget->arena);
    lua_close(budget->lua);
    meter_subtract(&budget->heap, budget->heap.bytes);
}

static size_t configured_limit_bytes(const script_host *host) {
    if (host->options->max_memory_bytes) return (size_t)host->options->max_memory_bytes;
    size_t maxmemory_bytes = (size_t)host->dispatcher->store->host.options->maxmemory_bytes;
    return maxmemory_bytes ? MAX(maxmemory_bytes / 4, 64 * MIB) : GIB;
}

void budget_open(budget *budget) {
    budget->is_open = true;
    budget->verdict = WITHIN_BUDGET;
    budget->stack_base = (uintptr_t)__builtin_frame_address(0);
    budget->started_ms = budget->served_ms = budget->host->clock->local_ms;
    budget->limit_bytes = configured_limit_bytes(budget->host);
    budget->collect_at_bytes = budget->limit_bytes / 2;
    budget->stop_at_bytes = budget->limit_bytes + budget->limit_bytes / 2;
    budget->base_bytes = budget->meter.bytes;
    budget->written_bytes = budget->peak_bytes = 0;
}

static void check_memory(budget *budget, lua_State *lua, size_t wanted_bytes) {
    if (wanted_bytes > budget->limit_bytes) stop(budget, OUT_OF_MEMORY);
    if (used_bytes(budget) + wanted_bytes <= budget->collect_at_bytes) return;

    lua_gc(lua, LUA_GCCOLLECT, 0);
    size_t bytes = used_bytes(budget) + wanted_bytes;
    if (bytes > budget->limit_bytes) stop(budget, OUT_OF_MEMORY);
    budget->collect_at_bytes = MIN(budget->limit_bytes, bytes + budget->limit_bytes / 4);
}

static void serve_others(budget *budget) {
    const script_host *host = budget->host;
    if (budget->served_ms == budget->started_ms)
        log_write(host->logger, LOG_WARNING, "A script has run for %" PRId64 " ms. SCRIPT KILL would stop and undo it.",
                  host->clock->local_ms - budget->started_ms);
    budget->served_ms = host->clock->local_ms;

    host->dispatcher->is_busy = true;
    bool goes_on = host->serve_others(host->context);
    host->dispatcher->is_busy = false;

    if (!goes_on) stop(budget, SHUTTING_DOWN);
    if (budget->verdict == KILLED) stop(budget, KILLED);
}

static void check_time(budget *budget) {
    const script_options *options = budget->host->options;
    clock_tick(budget->host->clock);
    int64_t now_ms = budget->host->clock->local_ms, elapsed_ms = now_ms - budget->started_ms;
    if (options->max_time_ms && elapsed_ms > options->max_time_ms) stop(budget, OUT_OF_TIME);
    if (options->busy_after_ms && elapsed_ms >= options->busy_after_ms && now_ms > budget->served_ms)
        serve_others(budget);
}

void budget_check(lua_State *lua) {
    budget *budget = budget_of(lua);
    if (!budget->is_open) return;
    if ((uintptr_t)__builtin_frame_address(0) + budget->stack_limit_bytes < budget->stack_base)
        stop(budget, OUT_OF_STACK);
    check_memory(budget, lua, 0);
    check_time(budget);
}

void budget_step(lua_State *lua) {
    budget *budget = budget_of(lua);
    if (++budget->steps % STEPS_PER_CHECK == 0 || used_bytes(budget) > budget->collect_at_bytes) budget_check(lua);
}

void budget_count_writes(lua_State *lua) {
    budget *budget = budget_of(lua);
    budget->written_bytes = store_undoable_bytes(budget->host->dispatcher->store);
    check_memory(budget, lua, 0);
}

void budget_reserve(lua_State *lua, size_t bytes) {
    budget *budget = budget_of(lua);
    if (!budget->is_open) return;
    check_memory(budget, lua, bytes);
    budget->stop_at_bytes = MAX(budget->stop_at_bytes, used_bytes(budget) + ESTIMATE_MARGIN * bytes);
    if (bytes >= SLOW_ALLOCATION_BYTES) check_time(budget);
}

#define UNDONE " Its writes were undone."

void budget_reply_verdict(const budget *budget, reply *reply) {
    switch (budget->verdict) {
    case KILLED: reply_error(reply, "ERR Script killed by user with SCRIPT KILL..." UNDONE); break;
    case OUT_OF_TIME:
        reply_error(reply, "ERR Script ran for over %" PRId64 " ms (script-max-time-ms)." UNDONE,
                    budget->host->options->max_time_ms);
        break;
    case OUT_OF_MEMORY:
        reply_error(reply, "OOM Script needed over %zu bytes (script-max-memory)." UNDONE, budget->limit_bytes);
        break;
    case OUT_OF_STACK: reply_error(reply, "ERR Script overflowed the C stack." UNDONE); break;
    case SHUTTING_DOWN: reply_error(reply, "ERR Script stopped, as the server is shutting down." UNDONE); break;
    case WITHIN_BUDGET: UNREACHABLE();
    }
}
