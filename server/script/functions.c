#include "server/script/functions.h"

#include "common/words.h"
#include "server/script/registration.h"
#include "server/script/sandbox.h"
#include "server/script/shebang.h"

struct function_engine {
    const script_host *node_host;
    script_host host; /* the same, but for `serve_others` */
    store *store;

    bool has_state; /* a node without functions never opens one */
    runner runner;

    library_set drafts; /* the libraries that have been prepared */
    int64_t drafts_run_ms;

    reply request; /* the running function's, once other clients may ask for it */
};

static void forget(void *context, int compiled) {
    function_engine *engine = context;
    if (engine->runner.budget.verdict == WITHIN_BUDGET) runner_forget(&engine->runner, compiled);
}

static void drop_callbacks(library_set *set) {
    list_each (each, &set->libraries, library, node)
        list_each (function, &each->functions, library_function, node) function->compiled = 0;
}

static void close_state(function_engine *engine) {
    if (!engine->has_state) return;
    drop_callbacks(&engine->store->libraries);
    drop_callbacks(&engine->drafts);
    runner_free(&engine->runner);
    engine->has_state = false;
}

static void close_state_if_spent(function_engine *engine) {
    if (!engine->has_state || !runner_needs_renewal(&engine->runner)) return;
    if (engine->runner.budget.verdict == WITHIN_BUDGET)
        log_write(engine->host.logger, LOG_WARNING,
                  "Libraries kept over half of script-max-memory between calls. Their local variables are reset.");
    close_state(engine);
}

/* Loading. */

static bool fail(buffer *problem, const char *format, ...) PRINTF_LIKE(2);
static bool fail(buffer *problem, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(problem, format, arguments);
    va_end(arguments);
    return false;
}

/* The words are those of a line such as "#!lua name=mine". */
static bool find_name(const slice *words, size_t count, slice *name, buffer *problem) {
    const slice prefix = SLICE("name=");
    *name = (slice){0};
    for (const slice *word = words + 1; word < words + count; word++) {
        if (!slice_is(slice_first(*word, prefix.length), prefix.data))
            return fail(problem, "Invalid metadata value given: %.*s", SLICE_QUOTE(*word));
        if (name->data) return fail(problem, "Invalid metadata value, name argument was given multiple times");
        *name = slice_after(*word, prefix.length);
    }
    const char *refusal = name->data ? registration_check_name(*name) : "Library name was not given";
    if (refusal) return fail(problem, "%s", refusal);
    slice language = slice_after(words[0], strlen("#!"));
    return slice_is(language, "lua") || fail(problem, "Engine '%.*s' not found", SLICE_QUOTE(language));
}

/* The name is put into `text`. */
static bool read_name(slice code, buffer *text, slice *name, buffer *problem) {
    if (code.length > SCRIPT_LIMIT_BYTES) return fail(problem, "The library is over %d bytes", SCRIPT_LIMIT_BYTES);
    if (!slice_starts_with(code, SLICE("#!"))) return fail(problem, "Missing library metadata");
    slice rest = code, line = slice_take_until(&rest, SLICE("\n"));
    buffer words = {0};
    bool is_read = line.length < code.length && words_split(line, buffer_reserve(text, line.length), &words)
                       ? find_name(BUFFER_ITEMS(&words, slice), BUFFER_COUNT(&words, slice), name, problem)
                       : fail(problem, "Invalid library metadata");
    buffer_free(&words);
    return is_read;
}

static library *add_draft(function_engine *engine, slice name, slice code, bool must_be_new, buffer *problem) {
    library_set *drafts = &engine->drafts;
    if (library_set_find(drafts, name) || (must_be_new && library_set_find(&engine->store->libraries, name)))
        fail(problem, "Library '%.*s' already exists", SLICE_QUOTE(name));
    else if (library_set_count(drafts) == LIBRARY_COUNT_LIMIT || drafts->bytes + code.length > LIBRARIES_LIMIT_BYTES)
        fail(problem, LIBRARIES_FULL_PROBLEM);
    else
        return library_set_put(drafts, name, code);
    return NULL;
}

const library *functions_prepare(function_engine *engine, slice code, int64_t limit_ms, bool must_be_new,
                                 buffer *problem) {
    close_state_if_spent(engine);
    buffer text = {0};
    slice name = {0};
    library *draft =
        read_name(code, &text, &name, problem) ? add_draft(engine, name, code, must_be_new, problem) : NULL;
    buffer_free(&text);
    if (!draft) return NULL;

    if (!engine->has_state) runner_init(&engine->runner, &engine->host, RUNS_FUNCTIONS);
    engine->has_state = true;
    int64_t left_ms = limit_ms - engine->drafts_run_ms;
    bool has_run = registration_run(&engine->runner, &engine->drafts, draft, &left_ms, problem);
    engine->drafts_run_ms = limit_ms - left_ms;
    return has_run ? draft : NULL;
}

static bool is_displaced(const function_engine *engine, const library *old, install_policy policy) {
    return policy == INSTALL_ALONE || library_set_find(&engine->drafts, old->name);
}

static bool check_names(const function_engine *engine, install_policy policy, buffer *problem) {
    const library_set *installed = &engine->store->libraries;
    list_each (draft, &engine->drafts.libraries, library, node)
        if (policy == INSTALL_BESIDE && library_set_find(installed, draft->name))
            return fail(problem, "Library %.*s already exists", SLICE_QUOTE(draft->name));
    list_each (draft, &engine->drafts.libraries, library, node) {
        list_each (each, &draft->functions, library_function, node) {
            const library_function *old = library_set_find_function(installed, each->declared.name);
            if (old && !is_displaced(engine, old->library, policy))
                return fail(problem, "Function %.*s already exists", SLICE_QUOTE(each->declared.name));
        }
    }
    return true;
}

static bool check_limits(const function_engine *engine, install_policy policy, buffer *problem) {
    if (policy == INSTALL_ALONE) return true;
    const library_set *installed = &engine->store->libraries;
    size_t count = library_set_count(installed), bytes = installed->bytes + engine->drafts.bytes;
    list_each (draft, &engine->drafts.libraries, library, node) {
        const library *old = library_set_find(installed, draft->name);
        count += !old;
        bytes -= old ? old->bytes : 0;
    }
    return (count <= LIBRARY_COUNT_LIMIT && bytes <= LIBRARIES_LIMIT_BYTES) || fail(problem, LIBRARIES_FULL_PROBLEM);
}

/* Moves the draft's callbacks to the functions of the store's library of that name. */
static void adopt_callbacks(function_engine *engine, const library *draft) {
    list_each (each, &draft->functions, library_function, node) {
        library_function *function = library_set_find_function(&engine->store->libraries, each->declared.name);
        if (!function || function->compiled || !slice_equals(function->library->name, draft->name)) continue;
        function->compiled = each->compiled;
        each->compiled = 0;
    }
}

/* Old libraries go first, since a function may move from one to another. */
bool functions_install(function_engine *engine, install_policy policy, buffer *problem) {
    if (!check_names(engine, policy, problem) || !check_limits(engine, policy, problem)) return false;
    store *store = engine->store;
    if (policy == INSTALL_ALONE) store_flush_libraries(store);
    list_each (draft, &engine->drafts.libraries, library, node) {
        library *old = library_set_find(&store->libraries, draft->name);
        if (old) store_drop_library(store, old);
    }
    list_each (draft, &engine->drafts.libraries, library, node) {
        store_put_library(store, draft);
        adopt_callbacks(engine, draft);
    }
    return true;
}

static void discard_drafts(function_engine *engine) {
    library_set_clear(&engine->drafts);
    engine->drafts_run_ms = 0;
}

void functions_finish(function_engine *engine) {
    discard_drafts(engine);
    if (library_set_count(&engine->store->libraries) || !runner_is_worth_closing(&engine->runner))
        close_state_if_spent(engine);
    else
        close_state(engine);
}

static bool load_imported(void *context, slice code, buffer *problem) {
    function_engine *engine = context;
    bool is_loaded = functions_prepare(engine, code, RELOAD_LIMIT_MS, true, problem) &&
                     functions_install(engine, INSTALL_BESIDE, problem);
    functions_finish(engine);
    return is_loaded;
}

/* Running. */

/* Replies with the error if that leaves the function without a callback. */
static bool reload(function_engine *engine, const library_function *function, reply *reply) {
    buffer problem = {0};
    const library *draft = functions_prepare(engine, function->library->code, RELOAD_LIMIT_MS, false, &problem);
    if (draft) adopt_callbacks(engine, draft);
    discard_drafts(engine);
    if (!function->compiled)
        reply_error(reply, "ERR The library %.*s does not load on this node: %s", SLICE_QUOTE(function->library->name),
                    draft ? "it no longer registers this function" : buffer_text(&problem));
    buffer_free(&problem);
    return function->compiled;
}

void functions_run(function_engine *engine, const library_function *function, call *call, size_t key_count,
                   bool is_read_only) {
    if (function->compiled || reload(engine, function, call->reply)) {
        script script = {function->declared.name, function->compiled, function->declared.flags | SCRIPT_HAS_SHEBANG};
        runner_run(&engine->runner, script, call, key_count, is_read_only);
        if (engine->request.bytes.data) buffer_free(&engine->request.bytes);
    }
    close_state_if_spent(engine);
}

/* The call's arguments last only until the other clients are served, so FUNCTION STATS needs a copy. */
static bool serve_others(void *context) {
    function_engine *engine = context;
    const call *call = engine->runner.call;
    if (!engine->request.bytes.length) {
        reply_array(&engine->request, call->count);
        for (size_t i = 0; i < call->count; i++) reply_bulk(&engine->request, call->args[i]);
    }
    engine->host.dispatcher->is_busy_with_function = true;
    bool goes_on = engine->node_host->serve_others(engine->node_host->context);
    engine->host.dispatcher->is_busy_with_function = false;
    return goes_on;
}

void functions_kill(function_engine *engine, call *call) { runner_kill(&engine->runner, call); }

void functions_reply_running(const function_engine *engine, reply *reply) {
    if (!engine->runner.budget.is_open) {
        reply_null(reply);
        return;
    }
    reply_map(reply, 3);
    reply_text(reply, "name");
    reply_bulk(reply, engine->runner.script->name);
    reply_text(reply, "command");
    buffer_append(&reply->bytes, buffer_slice(&engine->request.bytes));
    reply_named_integer(reply, "duration_ms", engine->host.clock->local_ms - engine->runner.budget.started_ms);
}

size_t functions_heap_bytes(const function_engine *engine) {
    return engine->has_state ? engine->runner.budget.heap.bytes : 0;
}

function_engine *functions_create(const script_host *host) {
    store *store = host->dispatcher->store;
    meter *meter = &store->host.account->scripts;
    function_engine *engine = memory_allocate(meter, sizeof *engine);
    *engine = (function_engine){host, *host, store, .request = {.bytes.meter = meter, .protocol = 2}};
    engine->host.serve_others = serve_others;
    engine->host.context = engine;
    library_set_init(&engine->drafts, store->host.secret, meter);
    store->libraries.hooks = engine->drafts.hooks = (library_hooks){forget, load_imported, engine};
    return engine;
}

void functions_destroy(function_engine *engine) {
    close_state(engine);
    engine->store->libraries.hooks = (library_hooks){0};
    memory_free(&engine->store->host.account->scripts, engine, sizeof *engine);
}
