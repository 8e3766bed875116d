#include "server/node/function_commands.h"

#include "common/glob.h"
#include "server/rdb/library_payload.h"
#include "server/script/shebang.h"

#define ENGINE_NAME "LUA"

/* Ends a load, and replies with the problem if there is one. */
static void finish(call *call, buffer *problem) {
    if (problem->length) reply_error(call->reply, "ERR %s", buffer_text(problem));
    buffer_free(problem);
    functions_finish(call->context);
}

static void function_load(call *call) {
    for (size_t at = 2; at < call->count - 1; at++) {
        if (slice_is(call->args[at], "replace")) continue;
        reply_error(call->reply, "ERR Unknown option given: %.*s", SLICE_QUOTE(call->args[at]));
        return;
    }
    bool replaces = call->count > 3;
    buffer problem = {0};
    const library *loaded =
        functions_prepare(call->context, call->args[call->count - 1], FIRST_LOAD_LIMIT_MS, !replaces, &problem);
    if (loaded && functions_install(call->context, INSTALL_REPLACING, &problem)) reply_bulk(call->reply, loaded->name);
    finish(call, &problem);
}

static bool read_policy(call *call, install_policy *policy) {
    slice word = call->count > 3 ? call->args[3] : SLICE("append");
    *policy = slice_is(word, "flush") ? INSTALL_ALONE : slice_is(word, "replace") ? INSTALL_REPLACING : INSTALL_BESIDE;
    if (call->count > 4)
        call_subcommand_error(call);
    else if (*policy == INSTALL_BESIDE && !slice_is(word, "append"))
        reply_error(call->reply, "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.");
    else
        return true;
    return false;
}

static void function_restore(call *call) {
    install_policy policy;
    if (!read_policy(call, &policy)) return;
    buffer problem = {0};
    if (library_payload_prepare(call->args[2], call->context, &call->store->host.account->scripts, &problem) &&
        functions_install(call->context, policy, &problem))
        reply_ok(call->reply);
    finish(call, &problem);
}

static void function_dump(call *call) {
    buffer payload = {.meter = call->reply->bytes.meter};
    library_payload_write(&payload, &call->store->libraries);
    reply_bulk(call->reply, buffer_slice(&payload));
    buffer_free(&payload);
}

static void function_delete(call *call) {
    library *found = library_set_find(&call->store->libraries, call->args[2]);
    if (!found) {
        reply_error(call->reply, "ERR Library not found");
        return;
    }
    store_drop_library(call->store, found);
    functions_finish(call->context);
    reply_ok(call->reply);
}

static void function_flush(call *call) {
    if (call->count > 3) {
        call_subcommand_error(call);
    } else if (call->count == 3 && !slice_is(call->args[2], "sync") && !slice_is(call->args[2], "async")) {
        reply_error(call->reply, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    } else {
        store_flush_libraries(call->store);
        functions_finish(call->context);
        reply_ok(call->reply);
    }
}

static void reply_function(reply *reply, const function_declaration *declared) {
    reply_map(reply, 3);
    reply_text(reply, "name");
    reply_bulk(reply, declared->name);
    reply_text(reply, "description");
    if (declared->has_description)
        reply_bulk(reply, declared->description);
    else
        reply_null(reply);
    reply_text(reply, "flags");
    script_flags_reply(reply, declared->flags);
}

static void reply_library(reply *reply, const library *library, bool with_code) {
    reply_map(reply, with_code ? 4 : 3);
    reply_text(reply, "library_name");
    reply_bulk(reply, library->name);
    reply_named_text(reply, "engine", ENGINE_NAME);
    reply_text(reply, "functions");
    reply_array(reply, library->function_count);
    list_each (each, &library->functions, library_function, node) reply_function(reply, &each->declared);
    if (!with_code) return;
    reply_text(reply, "library_code");
    reply_bulk(reply, library->code);
}

/* The pattern matches in any letter case. */
static void reply_matching(call *call, slice pattern, bool with_code) {
    buffer folded = {.meter = call->reply->bytes.meter};
    pattern = slice_to_lower(buffer_reserve(&folded, pattern.length), pattern);
    size_t mark = reply_mark(call->reply), count = 0;
    list_each (each, &call->store->libraries.libraries, library, node) {
        char name[LIBRARY_NAME_LIMIT_BYTES];
        if (!glob_matches(pattern, slice_to_lower(name, each->name))) continue;
        reply_library(call->reply, each, with_code);
        count++;
    }
    reply_header_at(call->reply, mark, reply_array, count);
    buffer_free(&folded);
}

static void function_list(call *call) {
    bool with_code = false;
    const slice *pattern = NULL;
    for (size_t at = 2; at < call->count; at++) {
        if (!with_code && slice_is(call->args[at], "withcode")) {
            with_code = true;
        } else if (pattern || !slice_is(call->args[at], "libraryname")) {
            reply_error(call->reply, "ERR Unknown argument %.*s", SLICE_QUOTE(call->args[at]));
            return;
        } else if (++at == call->count) {
            reply_error(call->reply, "ERR library name argument was not given");
            return;
        } else {
            pattern = &call->args[at];
        }
    }
    reply_matching(call, pattern ? *pattern : SLICE("*"), with_code);
}

static void function_stats(call *call) {
    const dispatcher *dispatcher = call->dispatcher;
    if (dispatcher->depth > 1 && !dispatcher->is_busy_with_function) {
        reply_error(call->reply, "%s", dispatcher_busy_error(dispatcher));
        return;
    }
    const library_set *libraries = &call->store->libraries;
    reply_map(call->reply, 2);
    reply_text(call->reply, "running_script");
    functions_reply_running(call->context, call->reply);
    reply_text(call->reply, "engines");
    reply_map(call->reply, 1);
    reply_text(call->reply, ENGINE_NAME);
    reply_map(call->reply, 2);
    reply_named_integer(call->reply, "libraries_count", (int64_t)library_set_count(libraries));
    reply_named_integer(call->reply, "functions_count", (int64_t)dictionary_count(&libraries->functions_by_name));
}

static void function_kill(call *call) { functions_kill(call->context, call); }

/* Libraries are not under `maxmemory`, so no key is evicted for them. */
static size_t no_growth_bytes(const call *call) {
    (void)call;
    return 0;
}

#define ADDS_LIBRARIES                                                                                                 \
    .flags = WRITES | GROWS | NOT_IN_SCRIPT, .feature_level = LIBRARY_FEATURE_LEVEL, .growth_bytes = no_growth_bytes

static const command subcommands[] = {
    {"delete", function_delete, .arity = 3, .flags = WRITES | NOT_IN_SCRIPT, .summary = "Remove a library."},
    {"dump", function_dump, .arity = 2, .flags = SAME_ON_ANY_NODE | NOT_IN_SCRIPT,
     .summary = "Get all libraries as a payload for FUNCTION RESTORE, here or in Redis."},
    {"flush", function_flush, .arity = -2, .flags = WRITES | NOT_IN_SCRIPT, .summary = "Remove all libraries."},
    {"kill", function_kill, .arity = 2, .flags = NOT_IN_SCRIPT | WHILE_BUSY,
     .summary = "Stop the running function and undo its writes."},
    {"list", function_list, .arity = -2, .flags = SAME_ON_ANY_NODE | NOT_IN_SCRIPT,
     .summary = "Describe libraries and their functions."},
    {"load", function_load, .arity = -3, ADDS_LIBRARIES, .summary = "Add or replace a library."},
    {"restore", function_restore, .arity = -3, ADDS_LIBRARIES,
     .summary = "Add the libraries of a payload of FUNCTION DUMP."},
    {"stats", function_stats, .arity = 2, .flags = NOT_IN_SCRIPT | WHILE_BUSY,
     .summary = "Describe the running function, and count libraries and functions."},
    {0},
};

static const command rows[] = {
    {"function", .arity = -2, .subcommands = subcommands, .summary = "Manage libraries of functions."},
    {0},
};

const command_family function_commands = {GROUP_SCRIPTING, rows};
