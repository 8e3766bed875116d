/* The CONFIG command. The options themselves are in server/config. */
#include "server/commands/families.h"

typedef struct listing {
    reply *reply;
    size_t count;
} listing;

static void list_option(void *context, slice name, slice value) {
    listing *listing = context;
    reply_bulk(listing->reply, name);
    reply_bulk(listing->reply, value);
    listing->count++;
}

static void get(call *call) {
    listing listing = {call->reply};
    size_t mark = reply_mark(call->reply);
    config_get(call->context, call->args + 2, call->count - 2, list_option, &listing);
    reply_header_at(call->reply, mark, reply_map, listing.count);
}

static void set(call *call) {
    if (call->count % 2) {
        call_syntax_error(call);
        return;
    }
    buffer problem = {0};
    if (config_set(call->context, call->args + 2, call->count / 2 - 1, &problem))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", buffer_text(&problem));
    buffer_free(&problem);
}

static void rewrite(call *call) {
    buffer problem = {0};
    if (!*config_file_path(call->context))
        reply_error(call->reply, "ERR The server is running without a config file");
    else if (config_rewrite(call->context, &problem))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR Rewriting config file: %s", buffer_text(&problem));
    buffer_free(&problem);
}

static void resetstat(call *call) {
    call->dispatcher->stats->reset_statistics(call->dispatcher->stats);
    reply_ok(call->reply);
}

static bool is_secret_value(const call *call, size_t index) {
    return index > 2 && config_is_secret(call->context, call->args[index - 1]);
}

static const command subcommands[] = {
    {"get", get, .arity = -3, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Get the options that match the patterns."},
    {"rewrite", rewrite, .arity = 2, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Write the running options to the configuration file."},
    {"set", set, .arity = -4, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING, .is_secret = is_secret_value,
     .summary = "Set options: all of them, or none."},
    {"resetstat", resetstat, .arity = 2, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Set the counters of INFO to zero."},
    {0},
};

static const command rows[] = {
    {"config", .arity = -2, .subcommands = subcommands, .summary = "Read and change options."},
    {0},
};

const command_family config_commands = {GROUP_SERVER, rows};
