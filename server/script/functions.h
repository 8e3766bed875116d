/* Loads libraries into the store, and runs their functions.
 *
 * Functions have a Lua state of their own, since what a library keeps in local variables has to outlast other users'
 * scripts. The store holds only code and names: a library that came by a record, or whose state has been closed, is run
 * again when one of its functions is next called.
 *
 * To load libraries, call functions_prepare for each, then functions_install, and in any case functions_finish. The
 * first two append to `problem` if they fail, and the store is then unchanged. */
#pragma once

#include "server/script/engine.h"

/* How long the code of one library may run when it is first loaded. Code that a server has accepted before gets longer,
 * so that a slower or busier node does not refuse it. */
enum { FIRST_LOAD_LIMIT_MS = 500, RELOAD_LIMIT_MS = 10000 };

typedef enum install_policy {
    INSTALL_BESIDE,    /* no library may have the name of an old one */
    INSTALL_REPLACING, /* one that has replaces it */
    INSTALL_ALONE,     /* all old ones are removed */
} install_policy;

typedef struct function_engine function_engine;

function_engine *functions_create(const script_host *host);
void functions_destroy(function_engine *engine);

/* Runs the code, and returns its library, or NULL. All that are prepared together share `limit_ms`. With `must_be_new`,
 * it first makes sure that the store has no library of that name. */
const library *functions_prepare(function_engine *engine, slice code, int64_t limit_ms, bool must_be_new,
                                 buffer *problem);
bool functions_install(function_engine *engine, install_policy policy, buffer *problem);

/* Frees what has been prepared, and the Lua state if it is spent or no library is left. */
void functions_finish(function_engine *engine);

/* Runs the function with the keys and arguments of an FCALL call, and replies. */
void functions_run(function_engine *engine, const library_function *function, call *call, size_t key_count,
                   bool is_read_only);

/* For FUNCTION KILL, and the `running_script` of FUNCTION STATS. */
void functions_kill(function_engine *engine, call *call);
void functions_reply_running(const function_engine *engine, reply *reply);

size_t functions_heap_bytes(const function_engine *engine);
