/* Runs one script at a time, in one sandboxed Lua state, inside a group of the store that can be undone. */
#pragma once

#include <openssl/evp.h>

#include "server/dispatch/script_memory.h"
#include "server/script/budget.h"

/* The state of rand48, whose numbers Redis's math.random gives. */
typedef struct random_state {
    unsigned short words[3];
} random_state;

typedef struct script {
    slice name;   /* its SHA-1, or the name of a function */
    int function; /* a reference in the Lua registry */
    unsigned flags;
} script;

/* A script finds its arguments in KEYS and ARGV. A function is passed them, and may keep values between calls. */
typedef enum runner_kind { RUNS_SCRIPTS, RUNS_FUNCTIONS } runner_kind;

typedef struct runner {
    runner_kind kind;
    budget budget;
    const void *globals;    /* the table */
    size_t collected_bytes; /* the heap after its last full collection */
    random_state shared_random;

    /* The library whose code is running, or NULL, and its set: see registration.h. */
    library *draft;
    library_set *drafts;

    /* The rest belongs to the running script. */
    const script *script;
    const call *call; /* its arguments last only until the other clients are served */
    size_t key_count;
    session session;
    script_memory room;
    bool has_changed_json; /* the settings of cjson */
    random_state *random, seeded_random;
    EVP_MD_CTX *hasher; /* see sha.h */
    buffer scratch;     /* for one library call */
    reply result;
} runner;

void runner_init(runner *runner, const script_host *host, runner_kind kind);
void runner_free(runner *runner);

static inline runner *runner_of(lua_State *lua) { return CONTAINER_OF(budget_of(lua), runner, budget); }

/* Collects if the heap has doubled. Lua does so only while it allocates, so an idle node would keep its garbage. */
void runner_collect_garbage(runner *runner);

/* Pushes the compiled text, or else a message. */
bool runner_push_compiled(runner *runner, slice text);

/* Pushes the error reply for the value that was raised, which is at an absolute index. */
const char *runner_push_error_text(lua_State *lua, int index);

/* Returns a reference to the compiled text, or replies with the error and returns 0. */
int runner_compile(runner *runner, slice text, reply *reply);
void runner_forget(runner *runner, int function);

/* Runs the script with the keys and arguments of an EVAL or FCALL call, unless its flags forbid that, and replies. */
void runner_run(runner *runner, script script, call *call, size_t key_count, bool is_read_only);

/* Has the running script stopped, if it is this runner's, and replies. */
void runner_kill(runner *runner, call *call);

/* After compiling or running: whether the state is unfit for more, or holds too much memory. It must then be renewed or
 * freed, which ends all references. */
bool runner_needs_renewal(const runner *runner);
void runner_renew(runner *runner);

/* For a state whose scripts are all gone: whether that would give back enough memory to pay for opening another. */
bool runner_is_worth_closing(const runner *runner);
