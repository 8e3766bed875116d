/* The SLOWLOG command, and the entries that it shows. */
#include "server/monitor/slowlog.h"

#include "common/number.h"
#include "server/monitor/profiler.h"

enum { KEPT_ARGUMENTS = 32, KEPT_BYTES = 128, SHOWN_BY_DEFAULT = 10 };

/* An entry is kept as its reply, which is the same in both protocols. */
typedef struct slow_command {
    list_node node;
    reply reply;
} slow_command;

void slowlog_init(slowlog *slowlog, meter *meter) {
    *slowlog = (struct slowlog){.meter.parent = meter};
    list_init(&slowlog->entries);
}

void slowlog_trim(slowlog *slowlog, size_t count) {
    for (; slowlog->count > count; slowlog->count--) {
        slow_command *oldest = CONTAINER_OF(slowlog->entries.next, slow_command, node);
        list_remove(&oldest->node);
        buffer_free(&oldest->reply.bytes);
        memory_free(&slowlog->meter, oldest, sizeof *oldest);
    }
}

static void reply_arguments(reply *reply, const call *call) {
    buffer text = {0};
    reply_array(reply, MIN(call->count, KEPT_ARGUMENTS));
    for (size_t i = 0; i < MIN(call->count, KEPT_ARGUMENTS); i++) {
        slice argument = profiler_shown_argument(call, i);
        if (i == KEPT_ARGUMENTS - 1 && call->count > KEPT_ARGUMENTS) {
            buffer_print(&text, "... (%zu more arguments)", call->count - i);
        } else {
            buffer_append(&text, slice_first(argument, KEPT_BYTES));
            if (argument.length > KEPT_BYTES) buffer_print(&text, "... (%zu more bytes)", argument.length - KEPT_BYTES);
        }
        reply_bulk(reply, buffer_slice(&text));
        buffer_clear(&text);
    }
    buffer_free(&text);
}

/* EXEC is left out, since its commands are logged one by one. */
void slowlog_add(profiler *profiler, const call *call, int64_t duration_us) {
    if (call->known->row->flags & RUNS_TRANSACTION) return;
    slowlog *slowlog = &profiler->slowlog;
    const clients *clients = profiler->host.clients;
    const client *sender = call->origin == FROM_SCRIPT ? clients->running : client_of(call);
    slow_command *added = memory_allocate(&slowlog->meter, sizeof *added);
    *added = (slow_command){.reply = {.bytes.meter = &slowlog->meter, .protocol = 2}};

    reply_array(&added->reply, 6);
    reply_integer(&added->reply, slowlog->next_id++);
    reply_integer(&added->reply, moment_unix_us(&profiler->clock->now) / 1000000);
    reply_integer(&added->reply, duration_us);
    reply_arguments(&added->reply, call);
    reply_bulk(&added->reply, slice_of(endpoint_named(&sender->transport->peer).text));
    reply_bulk(&added->reply, buffer_slice(&sender->name));

    list_append(&slowlog->entries, &added->node);
    slowlog->count++;
    slowlog_trim(slowlog, (size_t)profiler->host.options->slowlog_length);
    while (slowlog->meter.bytes > clients->limits.budget_bytes / 4) slowlog_trim(slowlog, slowlog->count - 1);
}

static slowlog *slowlog_of(const call *call) { return &((profiler *)call->context)->slowlog; }

static void get(call *call) {
    int64_t wanted = SHOWN_BY_DEFAULT;
    if (call->count > 3) {
        call_subcommand_error(call);
        return;
    }
    if (call->count == 3 && (!parse_integer(call->args[2], &wanted) || wanted < -1)) {
        reply_error(call->reply, "ERR count should be greater than or equal to -1");
        return;
    }
    const slowlog *slowlog = slowlog_of(call);
    size_t count = wanted == -1 ? slowlog->count : MIN((size_t)wanted, slowlog->count);
    reply_array(call->reply, count);
    for (const list_node *node = slowlog->entries.previous; count--; node = node->previous)
        buffer_append(&call->reply->bytes, buffer_slice(&CONTAINER_OF(node, slow_command, node)->reply.bytes));
}

static void len(call *call) { reply_integer(call->reply, (int64_t)slowlog_of(call)->count); }

static void reset(call *call) {
    slowlog_trim(slowlog_of(call), 0);
    reply_ok(call->reply);
}

static const command subcommands[] = {
    {"get", get, .arity = -2, .flags = ADMIN | WHILE_LOADING, .summary = "Get the latest slow commands."},
    {"len", len, .arity = 2, .flags = ADMIN | WHILE_LOADING, .summary = "Count the entries of the slow log."},
    {"reset", reset, .arity = 2, .flags = ADMIN | WHILE_LOADING, .summary = "Empty the slow log."},
    {0},
};

static const command rows[] = {
    {"slowlog", .arity = -2, .subcommands = subcommands, .summary = "Inspect the commands that took long."},
    {0},
};

const command_family slowlog_commands = {GROUP_SERVER, rows};
