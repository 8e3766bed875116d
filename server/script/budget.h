/* Keeps a running script within its time and memory, and serves the other clients while it is slow.
 *
 * A script is stopped by a longjmp past the interpreter, whose state must then be closed. A Lua error would not do:
 * pcall, xpcall and coroutines all catch those. So any function here that checks the budget, and any Lua call that
 * allocates, may not return; C code that scripts call holds no memory of its own across them.
 *
 * Checks run in Lua's hook, between instructions. Counting instructions for it would slow the interpreter by a fifth,
 * so the hook takes itself out and sets an alarm, which puts it back. Only without an alarm does it count.
 *
 * The allocator cannot collect garbage, so it only asks for a check at the next instruction, which collects before it
 * judges. It stops the script itself only at one and a half times the limit. */
#pragma once

#include <setjmp.h>

#include "server/script/alarm.h"
#include "server/script/engine.h"
#include "server/script/internals.h"
#include "server/script/pool.h"

typedef enum verdict { WITHIN_BUDGET, KILLED, OUT_OF_TIME, OUT_OF_MEMORY, OUT_OF_STACK, SHUTTING_DOWN } verdict;

enum { STEPS_PER_CHECK = 512 };

typedef struct budget {
    const script_host *host;
    meter meter; /* the heap, and the buffers that scripts fill */
    meter heap;
    size_t grown_bytes, freed_bytes; /* not yet in `heap`; budget_close adds them */
    pool pool;

    lua_State *lua;
    lua_State *volatile running; /* `lua` or one of its coroutines; the alarm reads it */
    script_alarm alarm;

    volatile bool is_open;
    bool is_compiling;
    verdict verdict;
    jmp_buf escape;        /* set by the caller of budget_open */
    uintptr_t stack_floor; /* 0 unless it is open */
    size_t stack_limit_bytes;
    int64_t started_ms, served_ms;
    int64_t max_time_ms, busy_after_ms; /* budget_open takes them from the options; its caller may change them */
    unsigned steps;
    size_t steps_until_time_check;

    size_t limit_bytes, collect_at_bytes, stop_at_bytes;
    size_t base_bytes, written_bytes, peak_bytes;
} budget;

void budget_init(budget *budget, const script_host *host);

/* A state whose memory and time are watched. There is one at a time. */
lua_State *budget_create_state(budget *budget);
void budget_close_state(budget *budget);

static inline budget *budget_of(lua_State *lua) { return shared_of(lua)->allocator_context; }

/* Call these before and after each script, while the store's undo log is open. */
void budget_open(budget *budget);
void budget_close(budget *budget);

/* Brings `heap` up to date, and returns its bytes. */
size_t budget_count_heap(budget *budget);

/* Checks memory and time, and may collect garbage. `lua` is the running coroutine. */
void budget_check(lua_State *lua);

/* For each round of a loop in C: checks the memory, and now and then the time. */
void budget_step(lua_State *lua);

/* These four leave the Lua state as it is, so the interpreter may be in the middle of anything. */
void budget_check_time(budget *budget);
void budget_check_stack(budget *budget);
void budget_switch_to(budget *budget, lua_State *coroutine);

static inline void budget_step_time(budget *budget) {
    if (budget->steps_until_time_check-- == 0) budget_check_time(budget);
}

/* For C code that holds memory of its own: budget_step_time does not stop it for this many steps. */
static inline void budget_allow_steps(budget *budget, size_t count) { budget->steps_until_time_check = count; }

/* After a write: checks the memory, with what it takes to undo the writes so far. */
void budget_count_writes(lua_State *lua);

/* Stops the script unless about this much more fits. The allocator then lets that much through with a margin, so C code
 * that holds memory of its own is not left half way. */
void budget_reserve(lua_State *lua, size_t bytes);

/* Whether this much more fits with room to spare. It neither collects garbage nor stops the script. */
bool budget_has_spare(const budget *budget, size_t bytes);

/* Lets the allocator grant a small amount in the same way, and leaves the limit to the next check. */
void budget_grant(budget *budget, size_t bytes);

/* luaL_loadbuffer. If the budget stops it, the parser first frees its own memory. */
int budget_compile(lua_State *lua, slice text, const char *chunk_name);

/* Says why the script was stopped. */
void budget_reply_verdict(const budget *budget, reply *reply);
