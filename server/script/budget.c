/* Lua's allocator and hook, which enforce a script's limits on memory, time and stack. */
#include "server/script/budget.h"

#include <lauxlib.h>
#include <sys/resource.h>

#include "common/invariant.h"
#include "server/dispatch/script_memory.h"

enum {
    ALARM_MS = 4,
    UNCOUNTED_BYTES = 32 * KIB,        /* the heap is checked each time that it has grown by this much */
    SLOW_ALLOCATION_BYTES = 256 * KIB, /* filling this much takes longer than STEPS_PER_CHECK instructions */
    ESTIMATE_MARGIN = 3,

    /* Lua collects when the heap has doubled. With a small heap, it would do little but mark the libraries. */
    USUAL_PAUSE_PERCENT = 200,
    EXTRA_GARBAGE_BYTES = 256 * KIB,

    /* Lua allows 200 levels of recursion through C, and one through gsub takes 9 KB. */
    USUAL_STACK_BYTES = 8 * MIB,
    STACK_PARTS = 2,
};

static _Noreturn void stop(budget *budget, verdict verdict) {
    budget->verdict = verdict;
    longjmp(budget->escape, 1);
}

/* The hook. The alarm may ring between any two of these statements, and must never be left unset with no hook. */

static void on_instructions(lua_State *lua, lua_Debug *event);

static void check_after(lua_State *lua, int instructions) {
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, instructions);
}

static void on_alarm(script_alarm *alarm) {
    budget *budget = CONTAINER_OF(alarm, struct budget, alarm);
    check_after(budget->running, budget->is_open ? 1 : STEPS_PER_CHECK);
}

static void on_instructions(lua_State *lua, lua_Debug *event) {
    (void)event;
    budget *budget = budget_of(lua);
    budget_check(lua);
    lua_sethook(lua, NULL, 0, 0);
    if (budget->alarm.is_set) return;

    /* A clock that a test has brought knows nothing of the alarm's time. */
    if (budget->host->clock->source.boot_us == system_clock.boot_us) alarm_set(&budget->alarm, ALARM_MS);
    if (!budget->alarm.is_set) check_after(lua, STEPS_PER_CHECK);
}

void budget_switch_to(budget *budget, lua_State *coroutine) {
    budget->running = coroutine;
    if (!budget->alarm.is_set) check_after(coroutine, 1);
    budget_check_stack(budget);
}

/* The allocator. */

size_t budget_count_heap(budget *budget) {
    meter_add(&budget->heap, budget->grown_bytes);
    meter_subtract(&budget->heap, budget->freed_bytes);
    budget->grown_bytes = budget->freed_bytes = 0;
    return budget->heap.bytes;
}

static size_t held_bytes(const budget *budget) {
    return budget->meter.bytes + budget->grown_bytes - budget->freed_bytes;
}

static size_t used_bytes(const budget *budget) {
    return MAX(held_bytes(budget), budget->base_bytes) - budget->base_bytes + budget->written_bytes;
}

static void *refuse(budget *budget) {
    if (!budget->is_open) return NULL;
    if (!budget->is_compiling) stop(budget, OUT_OF_MEMORY);
    budget->verdict = OUT_OF_MEMORY;
    return NULL;
}

static bool admit(budget *budget, size_t growth_bytes) {
    size_t heap_bytes = budget_count_heap(budget);
    if (!budget->is_open) return true;
    lua_gc(budget->lua, LUA_GCSETPAUSE, USUAL_PAUSE_PERCENT + (int)(100 * EXTRA_GARBAGE_BYTES / heap_bytes));

    size_t bytes = used_bytes(budget) + growth_bytes;
    if (bytes > budget->stop_at_bytes) return false;
    if (bytes > budget->collect_at_bytes || growth_bytes >= SLOW_ALLOCATION_BYTES) check_after(budget->running, 1);
    budget->peak_bytes = MAX(budget->peak_bytes, bytes - budget->written_bytes);
    return true;
}

static __attribute__((noinline)) void *resize(budget *budget, void *block, size_t old_size, size_t new_size) {
    size_t growth_bytes = MAX(new_size, old_size) - old_size;
    if (growth_bytes && budget->grown_bytes + growth_bytes > UNCOUNTED_BYTES && !admit(budget, growth_bytes))
        return refuse(budget);
    void *resized =
        block ? pool_resize(&budget->pool, block, old_size, new_size) : pool_allocate(&budget->pool, new_size);
    if (!resized) return refuse(budget);
    budget->grown_bytes += growth_bytes;
    budget->freed_bytes += old_size + growth_bytes - new_size;
    return resized;
}

static void *allocate(void *context, void *block, size_t old_size, size_t new_size) {
    budget *budget = context;
    if (!new_size) {
        budget->freed_bytes += old_size;
        if (block) pool_release(&budget->pool, block, old_size);
        return NULL;
    }
    void *reused = block || budget->grown_bytes > UNCOUNTED_BYTES ? NULL : pool_reuse(&budget->pool, new_size);
    if (!reused) return resize(budget, block, old_size, new_size);
    budget->grown_bytes += new_size;
    return reused;
}

void budget_init(budget *budget, const script_host *host) {
    struct rlimit stack = {.rlim_cur = USUAL_STACK_BYTES};
    getrlimit(RLIMIT_STACK, &stack);
    *budget = (struct budget){
        .host = host,
        .stack_limit_bytes = MIN(stack.rlim_cur, USUAL_STACK_BYTES) / STACK_PARTS,
        .meter.parent = &host->dispatcher->store->host.account->scripts,
        .heap.parent = &budget->meter,
        .alarm.ring = on_alarm,
    };
}

lua_State *budget_create_state(budget *budget) {
    pool_init(&budget->pool);
    budget->verdict = WITHIN_BUDGET;
    budget->peak_bytes = 0;
    budget->running = budget->lua = lua_newstate(allocate, budget);
    INVARIANT(budget->lua);
    check_after(budget->lua, STEPS_PER_CHECK);
    return budget->lua;
}

void budget_close_state(budget *budget) {
    alarm_free(&budget->alarm);
    lua_close(budget->lua);
    budget_count_heap(budget);
    pool_free(&budget->pool);
}

/* The checks. */

void budget_open(budget *budget) {
    budget->is_open = true;
    budget->verdict = WITHIN_BUDGET;
    budget->stack_floor = (uintptr_t)__builtin_frame_address(0) - budget->stack_limit_bytes;
    budget->started_ms = budget->served_ms = budget->host->clock->local_ms;
    budget->max_time_ms = budget->host->options->max_time_ms;
    budget->busy_after_ms = budget->host->options->busy_after_ms;
    budget->limit_bytes = script_budget_bytes(budget->host->dispatcher->store);
    budget->collect_at_bytes = budget->limit_bytes / 2;
    budget->stop_at_bytes = budget->limit_bytes + budget->limit_bytes / 2;
    budget->base_bytes = held_bytes(budget);
    budget->written_bytes = budget->peak_bytes = 0;
}

void budget_close(budget *budget) {
    budget->is_open = false;
    budget->stack_floor = 0;
    budget_count_heap(budget);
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
        log_write(host->logger, LOG_WARNING,
                  "A script has run for %" PRId64
                  " ms. SCRIPT KILL, or FUNCTION KILL for a function, would stop and undo it.",
                  host->clock->local_ms - budget->started_ms);
    budget->served_ms = host->clock->local_ms;

    bool goes_on = host->serve_others(host->context);

    if (!goes_on) stop(budget, SHUTTING_DOWN);
    if (budget->verdict == KILLED) stop(budget, KILLED);
}

void budget_check_time(budget *budget) {
    budget->steps_until_time_check = STEPS_PER_CHECK;

    /* While the alarm is set, the last check is recent. */
    if (!budget->is_open || budget->alarm.is_set) return;
    clock_tick(budget->host->clock);
    int64_t now_ms = budget->host->clock->local_ms, elapsed_ms = now_ms - budget->started_ms;
    if (budget->max_time_ms && elapsed_ms > budget->max_time_ms) stop(budget, OUT_OF_TIME);
    if (budget->busy_after_ms && elapsed_ms >= budget->busy_after_ms && now_ms > budget->served_ms)
        serve_others(budget);
}

void budget_check_stack(budget *budget) {
    if ((uintptr_t)__builtin_frame_address(0) < budget->stack_floor) stop(budget, OUT_OF_STACK);
}

void budget_check(lua_State *lua) {
    budget *budget = budget_of(lua);
    if (!budget->is_open) return;
    check_memory(budget, lua, 0);
    budget_check_time(budget);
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

bool budget_has_spare(const budget *budget, size_t bytes) {
    return used_bytes(budget) + bytes <= budget->limit_bytes / 2;
}

void budget_grant(budget *budget, size_t bytes) {
    budget->stop_at_bytes = MAX(budget->stop_at_bytes, used_bytes(budget) + bytes);
}

void budget_reserve(lua_State *lua, size_t bytes) {
    budget *budget = budget_of(lua);
    if (!budget->is_open) return;
    check_memory(budget, lua, bytes);
    budget_grant(budget, ESTIMATE_MARGIN * bytes);
    if (bytes >= SLOW_ALLOCATION_BYTES) budget_check_time(budget);
}

int budget_compile(lua_State *lua, slice text, const char *chunk_name) {
    budget *budget = budget_of(lua);
    budget->is_compiling = true;
    int status = luaL_loadbuffer(lua, text.data, text.length, chunk_name);
    budget->is_compiling = false;
    if (budget->is_open && budget->verdict != WITHIN_BUDGET) stop(budget, budget->verdict);
    return status;
}

#define UNDONE " Its writes were undone."

void budget_reply_verdict(const budget *budget, reply *reply) {
    switch (budget->verdict) {
    case KILLED: reply_error(reply, "ERR Script killed by user with SCRIPT KILL..." UNDONE); break;
    case OUT_OF_TIME:
        reply_error(reply, "ERR Script ran for over %" PRId64 " ms (script-max-time-ms)." UNDONE, budget->max_time_ms);
        break;
    case OUT_OF_MEMORY:
        reply_error(reply, "OOM Script needed over %zu bytes (script-max-memory)." UNDONE, budget->limit_bytes);
        break;
    case OUT_OF_STACK: reply_error(reply, "ERR Script overflowed the C stack." UNDONE); break;
    case SHUTTING_DOWN: reply_error(reply, "ERR Script stopped, as the server is shutting down." UNDONE); break;
    case WITHIN_BUDGET: UNREACHABLE();
    }
}
