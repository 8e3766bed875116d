/* The MONITOR command, and the line that it sends for each command. */
#include "server/monitor/trace.h"

static void print_quoted(buffer *line, slice argument) {
    static const char escapes[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\a'] = 'a', ['\b'] = 'b'};
    static const char digits[] = "0123456789abcdef";
    buffer_append(line, SLICE(" \""));
    for (size_t i = 0; i < argument.length; i++) {
        uint8_t byte = (uint8_t)argument.data[i];
        if (byte < sizeof escapes && escapes[byte])
            buffer_append(line, (slice){(char[]){'\\', escapes[byte]}, 2});
        else if (byte < ' ' || byte > '~')
            buffer_append(line, (slice){(char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4});
        else
            buffer_append_byte(line, (char)byte);
    }
    buffer_append_byte(line, '"');
}

static void print_line(buffer *line, const profiler *profiler, const call *call) {
    int64_t unix_us = moment_unix_us(&profiler->clock->now);
    buffer_print(line, "%" PRId64 ".%06" PRId64 " [%d ", unix_us / 1000000, unix_us % 1000000, call->session->database);
    const endpoint *peer = call->origin == FROM_SCRIPT ? NULL : &client_of(call)->transport->peer;
    if (!peer)
        buffer_print(line, "lua");
    else if (!peer->port)
        buffer_print(line, "unix:%s", peer->host);
    else
        buffer_print(line, "%s", endpoint_named(peer).text);
    buffer_append_byte(line, ']');
    for (size_t i = 0; i < call->count; i++) print_quoted(line, profiler_shown_argument(call, i));
}

void trace_command(profiler *profiler, const call *call) {
    clients *clients = profiler->host.clients;
    if (call->known->row->flags & ADMIN) return;
    /* A monitor does not see its own scripts and transactions: the lines would land inside the reply. */
    bool is_replying = call->origin != FROM_CLIENT || call->known->row->flags & RUNS_SCRIPT;
    buffer line = {0};
    print_line(&line, profiler, call);
    list_each (each, &clients->monitors, client, in_monitors) {
        if ((is_replying && each == clients->running) || each->session.reply_mode == REPLY_OFF) continue;
        reply *push = client_push(each);
        if (push) reply_status(push, buffer_slice(&line));
    }
    buffer_free(&line);
}

static void monitor(call *call) {
    profiler *profiler = call->context;
    if (call->origin != FROM_CLIENT) {
        reply_error(call->reply, "ERR MONITOR isn't allowed for DENY BLOCKING client");
        return;
    }
    list_append(&profiler->host.clients->monitors, &client_of(call)->in_monitors);
    profiler_reconsider(profiler);
    reply_ok(call->reply);
}

static const command rows[] = {
    {"monitor", monitor, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Get a line for each command that the node runs."},
    {0},
};

const command_family trace_commands = {GROUP_SERVER, rows};
