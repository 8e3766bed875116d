/* Keeps a running script within its time and memory, and serves the other clients while it is slow.
 *
 * A script is stopped by a longjmp past the interpreter, whose state must then be closed. A Lua error would not do:
 * pcall, xpcall and coroutines all catch those, and LuaJIT runs an error handler with its hooks off. So any function
 * here that checks the budget, and any Lua call that allocates, may not return; C code that scripts call holds no
 * memory of its own across them.
 *
 * The allocator cannot collect garbage, so it only asks for a check at the next instruction, which collects before it
 * judges. It stops the script itself only at one and a half times the limit. */
#pragma once

#include <lua.h>
#include <setjmp.h>

#include "server/script/engine.h"

typedef enum verdict { WITHIN_BUDGET, KILLED, OUT_OF_TIME, OUT_OF_MEMORY, OUT_OF_STACK, SHUTTING_DOWN } verdict;

typedef struct budget {
    const script_host *host;
    meter meter; /* the heap, and the buffers that scripts fill */
    meter heap;

    lua_State *lua;
    lua_Alloc allocate; /* LuaJIT's own, which knows what addresses its values can hold */
    void *arena;

    bool is_open;
    verdict verdict;
    jmp_buf escape; /* set by whoever opens the budget */
    uintptr_t stack_base;
    size_t stack_limit_bytes;
    int64_t started_ms, served_ms;
    unsigned steps;

    size_t limit_bytes, collect_at_bytes, stop_at_bytes;
    size_t base_bytes, written_bytes, peak_bytes;
} budget;

void budget_init(budget *budget, const script_host *host);

/* Watches a new state, and closes it. */
void budget_adopt_state(budget *budget, lua_State *lua);
void budget_close_state(budget *budget);

static inline budget *budget_of(lua_State *lua) {
    void *context;
    lua_getallocf(lua, &context);
    return context;
}

/* Around each script, while the store's undo log is open. */
void budget_open(budget *budget);
static inline void budget_close(budget *budget) { budget->is_open = false; }

/* Checks everything. `lua` is the running coroutine. */
void budget_check(lua_State *lua);

/* For each round of a loop in C: checks the memory, and now and then the rest. */
void budget_step(lua_State *lua);

/* After a write: checks the memory, with what it takes to undo the writes so far. */
void budget_count_writes(lua_State *lua);

/* Stops the script unless about this much more fits. The allocator then lets that much through with a margin, so C code
 * that holds memory of its own is not left half way. */
void budget_reserve(lua_State *lua, size_t bytes);

/* Says why the script was stopped. */
void budget_reply_verdict(const budget *budget, reply *reply);
