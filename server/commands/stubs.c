/* Commands of features that Lapse lacks, which tools send routinely. They answer as a Redis does on which the feature
 * is not in use. The other commands of those features get an error from server/dispatch/unsupported.c. */
#include "server/commands/data.h"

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
