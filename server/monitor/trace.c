/* The MONITOR command, and the line that it sends for each command. */
#include "server/monitor/trace.h"

/* Whether all eight bytes stand for themselves between quotes. A byte's top bit ends up set if it is below a space,
 * above a tilde, a quote or a backslash. A carry comes only from such a byte. */
static bool are_plain(uint64_t bytes) {
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t marks =
        bytes | (bytes + ones) | (bytes - ' ' * ones) | ((bytes ^ '"' * ones) - ones) | ((bytes ^ '\\' * ones) - ones);
    return !(marks & 0x80 * ones);
}

static char *put_escaped(char *end, const char *at) {
    static const char escapes[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\a'] = 'a', ['\b'] = 'b'};
    uint8_t byte = (uint8_t)*at;
    if (byte < sizeof escapes && escapes[byte]) return slice_copy(end, (slice){(char[]){'\\', escapes[byte]}, 2});
    if (byte >= ' ' && byte <= '~') return slice_copy(end, (slice){at, 1});
    end = slice_copy(end, SLICE("\\x"));
    return end + format_hex(end, (slice){at, 1}).length;
}

static void print_quoted(buffer *line, slice argument) {
    buffer_reserve(line, argument.length + sizeof " \"\"\r\n");
    buffer_append(line, SLICE(" \""));
    while (argument.length) {
        uint64_t bytes = 0;
        slice piece = slice_first(argument, sizeof bytes);
        if (piece.length == sizeof bytes) memcpy(&bytes, piece.data, sizeof bytes);
        char *end = buffer_reserve(line, sizeof bytes * strlen("\\x00"));
        if (are_plain(bytes))
            end = slice_copy(end, (slice){(const char *)&bytes, sizeof bytes});
        else
            for (size_t i = 0; i < piece.length; i++) end = put_escaped(end, &piece.data[i]);
        line->length = (size_t)(end - line->data);
        argument = slice_after(argument, piece.length);
    }
    buffer_append_byte(line, '"');
}

static void print_sender(buffer *line, const call *call) {
    const endpoint *peer = call->origin == FROM_SCRIPT ? NULL : &client_of(call)->transport->peer;
    if (!peer) {
        buffer_append(line, SLICE("lua"));
    } else if (peer->port) {
        buffer_append(line, slice_of(endpoint_named(peer).text));
    } else {
        buffer_append(line, SLICE("unix:"));
        for (const char *at = peer->host; *at; at++) buffer_append_byte(line, (char)(strchr("\r\n", *at) ? ' ' : *at));
    }
}

/* As a status reply, which is the same in both protocols. */
static void print_line(buffer *line, const profiler *profiler, const call *call) {
    enum { USUAL_LINE_BYTES = 256 };
    buffer_reserve(line, USUAL_LINE_BYTES);
    uint64_t unix_us = (uint64_t)moment_unix_us(&profiler->clock->now);
    buffer_print(line, "+%" PRIu64 ".%06" PRIu64 " [%d ", unix_us / 1000000, unix_us % 1000000,
                 call->session->database);
    print_sender(line, call);
    buffer_append_byte(line, ']');
    for (size_t i = 0; i < call->count; i++) print_quoted(line, profiler_shown_argument(call, i));
    buffer_append(line, SLICE("\r\n"));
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
        if (push) buffer_append(&push->bytes, buffer_slice(&line));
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
