/* The commands EVAL, EVALSHA, FCALL and SCRIPT. */
#include "server/script/engine.h"

#include "server/script/functions.h"
#include "server/script/runner.h"
#include "server/script/sha.h"
#include "server/script/shebang.h"

#define NOSCRIPT_ERROR "NOSCRIPT No matching script. Please use EVAL."

struct script_engine {
    script_host host;
    store *store;
    runner runner;
    function_engine *functions;
    script_counters counters;
};

/* A cached script's `compiled` holds its shebang's flags in the low bits, and the reference to its function in the
 * rest. */
static int function_of(int compiled) { return compiled >> SCRIPT_FLAG_BITS; }

static unsigned flags_of(int compiled) { return (unsigned)compiled & ((1U << SCRIPT_FLAG_BITS) - 1); }

/* Returns the value for `compiled`, or replies with an error and returns 0. */
static int compile(script_engine *engine, slice text, reply *reply) {
    unsigned flags;
    if (!shebang_parse(text, &flags, reply)) return 0;
    int function = runner_compile(&engine->runner, text, reply);
    return function ? function << SCRIPT_FLAG_BITS | (int)flags : 0;
}

static void forget_source(void *context, cached_script *cached) {
    script_engine *engine = context;
    if (cached->compiled) runner_forget(&engine->runner, function_of(cached->compiled));
    cached->compiled = 0;
}

/* Replaces the Lua state. Cached scripts are compiled again when they are next used. */
static void renew_runner(script_engine *engine) {
    dictionary_walk walk = {0};
    for (cached_script *cached; (cached = dictionary_next(&engine->store->scripts.by_sha, &walk));)
        cached->compiled = 0;
    runner_renew(&engine->runner);
}

static void renew_runner_if_spent(script_engine *engine) {
    if (runner_needs_renewal(&engine->runner)) renew_runner(engine);
}

/* Returns the cached script, compiled, or replies with an error. A text that does not compile is not stored. */
static cached_script *load(call *call, slice sha, slice text, bool keep) {
    script_engine *engine = call->context;
    cached_script *known = store_find_script(call->store, sha);
    if (known && known->compiled) return keep ? store_load_script(call->store, sha, text, true) : known;

    int compiled = compile(engine, text, call->reply);
    if (!compiled) return NULL;
    cached_script *loaded = store_load_script(call->store, sha, text, keep);
    if (!loaded) {
        runner_forget(&engine->runner, function_of(compiled));
        reply_error(call->reply, "OOM The loaded scripts have reached their limit of %d bytes. Use SCRIPT FLUSH.",
                    SCRIPT_CACHE_LIMIT_BYTES);
        return NULL;
    }
    loaded->compiled = compiled;
    return loaded;
}

static bool check_key_count(call *call, int64_t count) {
    if (count >= 0 && (size_t)count <= call->count - 3) return true;
    reply_error(call->reply, "ERR Number of keys can't be %s", count < 0 ? "negative" : "greater than number of args");
    return false;
}

static bool parse_key_count(call *call, size_t *key_count) {
    int64_t count;
    if (!call_integer(call, call->args[2], &count)) return false;
    *key_count = (size_t)count;
    return check_key_count(call, count);
}

static void run(call *call, slice sha, const cached_script *cached, size_t key_count, bool is_read_only) {
    script_engine *engine = call->context;
    script script = {sha, function_of(cached->compiled), flags_of(cached->compiled)};
    runner_run(&engine->runner, script, call, key_count, is_read_only);
}

static void evaluate_text(call *call, bool is_read_only) {
    size_t key_count;
    if (!parse_key_count(call, &key_count)) return;
    char hex[SHA_TEXT_BYTES];
    slice sha = sha_of(&((script_engine *)call->context)->runner.hasher, hex, call->args[1]);
    const cached_script *cached = load(call, sha, call->args[1], false);
    if (cached) run(call, sha, cached, key_count, is_read_only);
    renew_runner_if_spent(call->context);
}

/* Finds a cached script by its SHA-1, in any letter case, and leaves the lower-case form in `hex`. */
static cached_script *find(store *store, slice name, char hex[static SHA_TEXT_BYTES]) {
    if (name.length != SHA_TEXT_BYTES) return NULL;
    return store_find_script(store, slice_to_lower(hex, name));
}

static void evaluate_sha(call *call, bool is_read_only) {
    size_t key_count = 0;
    if (call->args[1].length == SHA_TEXT_BYTES && !parse_key_count(call, &key_count)) return;
    char hex[SHA_TEXT_BYTES];
    cached_script *cached = find(call->store, call->args[1], hex);
    if (!cached) {
        reply_error(call->reply, NOSCRIPT_ERROR);
        return;
    }
    if (!cached->compiled) cached->compiled = compile(call->context, cached->text, call->reply);
    if (cached->compiled) run(call, (slice){hex, SHA_TEXT_BYTES}, cached, key_count, is_read_only);
    renew_runner_if_spent(call->context);
}

static void call_function(call *call, bool is_read_only) {
    const script_engine *engine = call->context;
    const library_function *function = library_set_find_function(&call->store->libraries, call->args[1]);
    int64_t count;
    if (!function)
        reply_error(call->reply, "ERR Function not found");
    else if (!parse_integer(call->args[2], &count))
        reply_error(call->reply, "ERR Bad number of keys provided");
    else if (check_key_count(call, count))
        functions_run(engine->functions, function, call, (size_t)count, is_read_only);
}

static void fcall(call *call) { call_function(call, false); }

static void fcall_ro(call *call) { call_function(call, true); }

static void eval(call *call) { evaluate_text(call, false); }

static void eval_ro(call *call) { evaluate_text(call, true); }

static void evalsha(call *call) { evaluate_sha(call, false); }

static void evalsha_ro(call *call) { evaluate_sha(call, true); }

static bool declares_no_writes(const known_command *known, slice argument) {
    const script_engine *engine = known->context;
    if (known->row->run == fcall) {
        const library_function *function = library_set_find_function(&engine->store->libraries, argument);
        return function && function->declared.flags & SCRIPT_NO_WRITES;
    }
    char hex[SHA_TEXT_BYTES];
    const cached_script *loaded = known->row->run == evalsha ? find(engine->store, argument, hex) : NULL;
    reply ignored = {.protocol = 2};
    unsigned flags;
    bool is_parsed = shebang_parse(loaded ? loaded->text : argument, &flags, &ignored);
    buffer_free(&ignored.bytes);
    return is_parsed && flags & SCRIPT_NO_WRITES;
}

static void script_load(call *call) {
    char hex[SHA_TEXT_BYTES];
    slice sha = sha_of(&((script_engine *)call->context)->runner.hasher, hex, call->args[2]);
    if (load(call, sha, call->args[2], true)) reply_bulk(call->reply, sha);
    renew_runner_if_spent(call->context);
}

static void script_exists(call *call) {
    char hex[SHA_TEXT_BYTES];
    reply_array(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++) reply_integer(call->reply, find(call->store, call->args[i], hex) != NULL);
}

static void script_flush(call *call) {
    bool has_mode = call->count == 3 && (slice_is(call->args[2], "sync") || slice_is(call->args[2], "async"));
    if (call->count > 2 && !has_mode) {
        reply_error(call->reply, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
        return;
    }
    script_engine *engine = call->context;
    store_flush_scripts(call->store);
    if (runner_is_worth_closing(&engine->runner)) renew_runner(engine);
    reply_ok(call->reply);
}

static void script_show(call *call) {
    char hex[SHA_TEXT_BYTES];
    const cached_script *found = find(call->store, call->args[2], hex);
    if (found)
        reply_bulk(call->reply, found->text);
    else
        reply_error(call->reply, "NOSCRIPT No matching script.");
}

static void script_kill(call *call) { runner_kill(&((script_engine *)call->context)->runner, call); }

static void script_debug(call *call) {
    if (slice_is(call->args[2], "no"))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR Lapse has no script debugger");
}

static const command script_subcommands[] = {
    {"debug", script_debug, .arity = 3, .flags = NOT_IN_SCRIPT, .summary = "Accept NO: there is no debugger."},
    {"exists", script_exists, .arity = -3, .flags = SAME_ON_ANY_NODE | NOT_IN_SCRIPT,
     .summary = "Tell which scripts are loaded."},
    {"flush", script_flush, .arity = -2, .flags = MAY_REPLICATE | NOT_IN_SCRIPT, .summary = "Forget all scripts."},
    {"kill", script_kill, .arity = 2, .flags = NOT_IN_SCRIPT | WHILE_BUSY,
     .summary = "Stop the running script and undo its writes."},
    {"load", script_load, .arity = 3, .flags = MAY_REPLICATE | NOT_IN_SCRIPT,
     .summary = "Keep a script, and return its SHA-1."},
    {"show", script_show, .arity = 3, .flags = SAME_ON_ANY_NODE | NOT_IN_SCRIPT,
     .summary = "Get the text of a loaded script."},
    {0},
};

#define EVALUATES .arity = -3, .keys = KEYS_COUNTED_AT(2), .flags = RUNS_SCRIPT | NOT_IN_SCRIPT

static const command script_rows[] = {
    {"eval", eval, EVALUATES, .summary = "Run a Lua script."},
    {"eval_ro", eval_ro, EVALUATES | READS, .summary = "Run a Lua script that may not write."},
    {"evalsha", evalsha, EVALUATES, .summary = "Run a loaded script."},
    {"evalsha_ro", evalsha_ro, EVALUATES | READS, .summary = "Run a loaded script that may not write."},
    {"fcall", fcall, EVALUATES, .summary = "Run a function of a library."},
    {"fcall_ro", fcall_ro, EVALUATES | READS, .summary = "Run a function that has the flag no-writes."},
    {"script", .arity = -2, .subcommands = script_subcommands, .summary = "Manage scripts."},
    {0},
};

static const command_family script_commands = {GROUP_SCRIPTING, script_rows};

const option script_option_table[] = {
    {"busy-reply-threshold", OPTION_INTEGER, offsetof(script_options, busy_after_ms), "5000",
     .aliases = "lua-time-limit",
     .help = "Milliseconds that a script runs before other clients get BUSY and may kill it; 0 is never."},
    {"script-max-time-ms", OPTION_INTEGER, offsetof(script_options, max_time_ms), "30000",
     .help = "A script that runs longer is stopped and undone; 0 is no limit."},
    {"script-max-memory", OPTION_BYTES, offsetof(script_options, max_memory_bytes), "0",
     .help = "A script whose heap, writes and reply need more is stopped and undone; 0 is a quarter of maxmemory but "
             "at least 64mb, or 1gb without maxmemory. Under maxmemory it also bounds what a transaction adds."},
    {0},
};

static int64_t read_heap_bytes(const void *module) {
    return (int64_t)((const script_engine *)module)->runner.budget.heap.bytes;
}

static int64_t read_script_count(const void *module) {
    return (int64_t)dictionary_count(&((const script_engine *)module)->store->scripts.by_sha);
}

static int64_t read_function_heap_bytes(const void *module) {
    return (int64_t)functions_heap_bytes(((const script_engine *)module)->functions);
}

static const library_set *libraries_of(const void *module) {
    return &((const script_engine *)module)->store->libraries;
}

static int64_t read_library_bytes(const void *module) { return (int64_t)libraries_of(module)->meter.bytes; }

static int64_t read_library_count(const void *module) { return (int64_t)library_set_count(libraries_of(module)); }

static int64_t read_function_count(const void *module) {
    return (int64_t)dictionary_count(&libraries_of(module)->functions_by_name);
}

const metric script_metrics[] = {
    {"Memory", "used_memory_lua", METRIC_GAUGE, .read = read_heap_bytes, .series = "lua_heap_bytes",
     .help = "Bytes in the Lua heap of scripts."},
    {"Memory", "number_of_cached_scripts", METRIC_GAUGE, .read = read_script_count, .series = "cached_scripts",
     .help = "Scripts that are loaded."},
    {"Memory", "used_memory_vm_functions", METRIC_GAUGE, .read = read_function_heap_bytes,
     .series = "function_heap_bytes", .help = "Bytes in the Lua heap of functions."},
    {"Memory", "used_memory_functions", METRIC_GAUGE, .read = read_library_bytes, .series = "library_bytes",
     .help = "The code of libraries, and the names of their functions. It is part of `used_memory_scripts`."},
    {"Memory", "number_of_libraries", METRIC_GAUGE, .read = read_library_count, .series = "libraries",
     .help = "Libraries that are loaded."},
    {"Memory", "number_of_functions", METRIC_GAUGE, .read = read_function_count, .series = "functions",
     .help = "The functions of those libraries."},
    {"Stats", "scripts_killed", METRIC_COUNTER, offsetof(script_engine, counters.killed),
     .help = "Scripts and functions stopped by SCRIPT KILL or FUNCTION KILL."},
    {"Stats", "scripts_over_budget", METRIC_COUNTER, offsetof(script_engine, counters.over_budget),
     .help = "Scripts and functions stopped for the time, memory or stack that they took."},
    {0},
};

script_engine *script_engine_create(script_host host) {
    store *store = host.dispatcher->store;
    script_engine *engine = memory_allocate(&store->host.account->scripts, sizeof *engine);
    *engine = (script_engine){host, store};
    engine->host.counters = &engine->counters;
    runner_init(&engine->runner, &engine->host, RUNS_SCRIPTS);
    engine->functions = functions_create(&engine->host);
    store->scripts.dropping = forget_source;
    store->scripts.context = engine;
    store->eviction.script_max_memory_bytes = &host.options->max_memory_bytes;
    host.dispatcher->declares_no_writes = declares_no_writes;
    dispatcher_register(host.dispatcher, &script_commands, engine);
    return engine;
}

void script_engine_destroy(script_engine *engine) {
    engine->store->scripts.dropping = NULL;
    engine->store->eviction.script_max_memory_bytes = NULL;
    functions_destroy(engine->functions);
    runner_free(&engine->runner);
    memory_free(&engine->store->host.account->scripts, engine, sizeof *engine);
}

function_engine *script_engine_functions(script_engine *engine) { return engine->functions; }
