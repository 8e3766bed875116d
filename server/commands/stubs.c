/* Commands of features that Lapse lacks, which tools send routinely. They answer as a Redis does on which the feature
 * is not in use. The other commands of those features get an error from server/dispatch/unsupported.c. */
#include "server/commands/data.h"

static void function_flush(call *call) {
    if (call->count > 3)
        call_subcommand_error(call);
    else if (call->count == 3 && !slice_is(call->args[2], "sync") && !slice_is(call->args[2], "async"))
        reply_error(call->reply, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    else
        reply_ok(call->reply);
}

static void function_list(call *call) {
    for (size_t at = 2; at < call->count; at++) {
        if (slice_is(call->args[at], "withcode")) continue;
        if (!slice_is(call->args[at], "libraryname")) {
            reply_error(call->reply, "ERR Unknown argument %.*s", SLICE_QUOTE(call->args[at]));
            return;
        }
        if (++at == call->count) {
            reply_error(call->reply, "ERR library name argument was not given");
            return;
        }
    }
    reply_array(call->reply, 0);
}

static const command function_subcommands[] = {
    {"flush", function_flush, .arity = -2, .flags = WRITES | NOT_IN_SCRIPT,
     .summary = "Do nothing: there are no functions."},
    {"list", function_list, .arity = -2, .flags = NOT_IN_SCRIPT, .summary = "Get an empty list of functions."},
    {0},
};

static const command function_rows[] = {
    {"function", .arity = -2, .subcommands = function_subcommands, .summary = "Answer as a server with no functions."},
    {0},
};

const command_family function_commands = {GROUP_SCRIPTING, function_rows};

static void set_readonly(call *call) {
    call->session->reads_on_replica = true;
    reply_ok(call->reply);
}

static void set_readwrite(call *call) {
    call->session->reads_on_replica = false;
    reply_ok(call->reply);
}

static const command routing_rows[] = {
    {"readonly", set_readonly, .arity = 1, .flags = FAST | WHILE_LOADING,
     .summary = "Have a replica serve this connection's reads, even after CLIENT CAPA REDIRECT."},
    {"readwrite", set_readwrite, .arity = 1, .flags = FAST | WHILE_LOADING, .summary = "Undo READONLY."},
    {0},
};

const command_family routing_commands = {GROUP_CONNECTION, routing_rows};

static void module_list(call *call) { reply_array(call->reply, 0); }

static const command module_subcommands[] = {
    {"list", module_list, .arity = 2, .flags = ADMIN | NOT_IN_SCRIPT, .summary = "Get an empty list of modules."},
    {0},
};

static const command module_rows[] = {
    {"module", .arity = -2, .subcommands = module_subcommands, .summary = "Answer as a server with no modules."},
    {0},
};

const command_family module_commands = {GROUP_SERVER, module_rows};
