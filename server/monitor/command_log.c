/* COMMANDLOG and SLOWLOG, and the entries that they show. */
#include "server/monitor/command_log.h"

#include "common/number.h"
#include "server/monitor/profiler.h"

enum { KEPT_ARGUMENTS = 32, KEPT_BYTES = 128, USUAL_ENTRY_BYTES = 192, SHOWN_BY_DEFAULT = 10 };

static const struct {
    const char *name;
    size_t budget_part; /* it may take one such part of the clients' buffers */
} kinds[COMMAND_LOG_KINDS] = {
    [SLOW_COMMANDS] = {"slow", 4},
    [LARGE_REQUESTS] = {"large-request", 16},
    [LARGE_REPLIES] = {"large-reply", 16},
};

/* An entry is kept as its reply, which is the same in both protocols. */
typedef struct logged_command {
    list_node node;
    reply reply;
} logged_command;

void command_log_init(command_log *log, meter *meter) {
    *log = (command_log){.meter.parent = meter};
    list_init(&log->entries);
}

void command_log_trim(command_log *log, size_t count) {
    for (; log->count > count; log->count--) {
        logged_command *oldest = CONTAINER_OF(log->entries.next, logged_command, node);
        list_remove(&oldest->node);
        buffer_free(&oldest->reply.bytes);
        memory_free(&log->meter, oldest, sizeof *oldest);
    }
}

static void reply_arguments(reply *reply, const call *call) {
    buffer text = {0};
    reply_array(reply, MIN(call->count, KEPT_ARGUMENTS));
    for (size_t i = 0; i < MIN(call->count, KEPT_ARGUMENTS); i++) {
        slice argument = profiler_shown_argument(call, i);
        if (i == KEPT_ARGUMENTS - 1 && call->count > KEPT_ARGUMENTS) {
            buffer_print(&text, "... (%zu more arguments)", call->count - i);
        } else if (argument.length > KEPT_BYTES) {
            buffer_append(&text, slice_first(argument, KEPT_BYTES));
            buffer_print(&text, "... (%zu more bytes)", argument.length - KEPT_BYTES);
        }
        reply_bulk(reply, text.length ? buffer_slice(&text) : argument);
        text.length = 0;
    }
    buffer_free(&text);
}

void command_log_consider(profiler *profiler, command_log_kind kind, const call *call, int64_t amount) {
    const command_log_options *options = &profiler->host.options->logs[kind];
    if (options->threshold < 0 || amount < options->threshold) return;
    command_log *log = &profiler->logs[kind];
    const clients *clients = profiler->host.clients;
    const client *sender = call->origin == FROM_SCRIPT ? clients->running : client_of(call);
    logged_command *added = memory_allocate(&log->meter, sizeof *added);
    *added = (logged_command){.reply = {.bytes.meter = &log->meter, .protocol = 2}};

    buffer_reserve(&added->reply.bytes, USUAL_ENTRY_BYTES);
    reply_array(&added->reply, 6);
    reply_integer(&added->reply, log->next_id++);
    reply_integer(&added->reply, moment_unix_us(&profiler->clock->now) / 1000000);
    reply_integer(&added->reply, amount);
    reply_arguments(&added->reply, call);
    reply_bulk(&added->reply, slice_of(endpoint_named(&sender->transport->peer).text));
    reply_bulk(&added->reply, buffer_slice(&sender->name));

    list_append(&log->entries, &added->node);
    log->count++;
    command_log_trim(log, (size_t)options->length);
    while (log->meter.bytes > clients->limits.budget_bytes / kinds[kind].budget_part)
        command_log_trim(log, log->count - 1);
}

/* The log that a call is for. COMMANDLOG names it in its last argument; on NULL it has replied with the error. */
static command_log *log_of(call *call) {
    command_log *logs = ((profiler *)call->context)->logs;
    if (strcmp(call->known->parent->name, "slowlog") == 0) return &logs[SLOW_COMMANDS];
    for (int kind = 0; kind < COMMAND_LOG_KINDS; kind++)
        if (slice_is(call->args[call->count - 1], kinds[kind].name)) return &logs[kind];
    reply_error(call->reply, "ERR type should be one of the following: slow, large-request, large-reply");
    return NULL;
}

static void get(call *call) {
    int64_t wanted = SHOWN_BY_DEFAULT;
    if (call->count > 2 && (!parse_integer(call->args[2], &wanted) || wanted < -1)) {
        reply_error(call->reply, "ERR count should be greater than or equal to -1");
        return;
    }
    const command_log *log = log_of(call);
    if (!log) return;
    size_t count = wanted == -1 ? log->count : MIN((size_t)wanted, log->count);
    reply_array(call->reply, count);
    for (const list_node *node = log->entries.previous; count--; node = node->previous)
        buffer_append(&call->reply->bytes, buffer_slice(&CONTAINER_OF(node, logged_command, node)->reply.bytes));
}

static void get_slow(call *call) {
    if (call->count > 3)
        call_subcommand_error(call);
    else
        get(call);
}

static void len(call *call) {
    const command_log *log = log_of(call);
    if (log) reply_integer(call->reply, (int64_t)log->count);
}

static void reset(call *call) {
    command_log *log = log_of(call);
    if (!log) return;
    command_log_trim(log, 0);
    reply_ok(call->reply);
}

static const command slowlog_rows[] = {
    {"get", get_slow, .arity = -2, .flags = ADMIN | WHILE_LOADING, .summary = "Get the latest slow commands."},
    {"len", len, .arity = 2, .flags = ADMIN | WHILE_LOADING, .summary = "Count the entries of the slow log."},
    {"reset", reset, .arity = 2, .flags = ADMIN | WHILE_LOADING, .summary = "Empty the slow log."},
    {0},
};

static const command commandlog_rows[] = {
    {"get", get, .arity = 4, .flags = ADMIN | WHILE_LOADING,
     .summary = "Get the latest entries of the log SLOW, LARGE-REQUEST or LARGE-REPLY."},
    {"len", len, .arity = 3, .flags = ADMIN | WHILE_LOADING, .summary = "Count the entries of one of those logs."},
    {"reset", reset, .arity = 3, .flags = ADMIN | WHILE_LOADING, .summary = "Empty one of those logs."},
    {0},
};

static const command rows[] = {
    {"slowlog", .arity = -2, .subcommands = slowlog_rows, .summary = "Inspect the commands that took long."},
    {"commandlog", .arity = -2, .subcommands = commandlog_rows,
     .summary = "Inspect the commands that took long, or had a large request or reply."},
    {0},
};

const command_family command_log_commands = {GROUP_SERVER, rows};
