/* Runs one script at a time, in one sandboxed Lua state, inside a group of the store that can be undone. */
#pragma once

#include "server/dispatch/script_memory.h"
#include "server/script/budget.h"

/* The state of rand48, whose numbers Redis's math.random gives. */
typedef struct random_state {
    unsigned short words[3];
} random_state;

typedef struct script {
    slice sha;
    int function; /* a reference in the Lua registry */
    unsigned flags;
} script;

typedef struct runner {
    budget budget;
    const void *globals;    /* the table */
    size_t collected_bytes; /* the heap after its last full collection */
    random_state shared_random;

    /* The rest belongs to the running script. */
    const script *script;
    const call *call; /* its arguments last only until the other clients are served */
    size_t key_count;
    session session;
    script_memory room;
    bool has_changed_json; /* the settings of cjson */
    random_state *random, seeded_random;
    buffer scratch; /* for one library call */
    reply result;
} runner;

void runner_init(runner *runner, const script_host *host);
void runner_free(runner *runner);

static inline runner *runner_of(lua_State *lua) { return CONTAINER_OF(budget_of(lua), runner, budget); }

/* Returns a reference to the compiled text, or replies with the error and returns 0. */
int runner_compile(runner *runner, slice text, reply *reply);
void runner_forget(runner *runner, int function);

/* Runs the script with the keys and arguments of an EVAL call, and replies. */
verdict runner_run(runner *runner, const script *script, call *call, size_t key_count);

/* After compiling or running: whether the state is unfit for more, or holds much memory that only closing it would give
 * back to the system. It must then be renewed, which ends all references. */
bool runner_needs_renewal(const runner *runner);
void runner_renew(runner *runner);
