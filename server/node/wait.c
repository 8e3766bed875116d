#include "server/node/wait.h"

#include "server/clients/clients.h"
#include "server/commands/shared/arguments.h"

#define NO_LOG_ERROR "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."

static void reply_progress(const wait *wait, reply *reply);

static void end_wait(client *client) { reply_progress(&client->wait, &client->session.reply); }

static int64_t write_request(const client *client, buffer *request);

static const wait_kind for_replicas = {end_wait, .write_request = write_request},
                       for_replicas_logs = {end_wait, .write_request = write_request},
                       for_own_log_too = {end_wait, .write_request = write_request};

/* It is given the time that is left as its timeout. */
static int64_t write_request(const client *client, buffer *request) {
    const wait *wait = &client->wait;
    int64_t due_ms = wait->timeout.due_ms;
    int64_t left_ms = due_ms == NEVER ? 0 : MAX(1, due_ms - client->clients->host.clock->local_ms);
    buffer_print(request, "%.*s %s%" PRId64 " %" PRId64 "\r\n", SLICE_QUOTE(client->last_command->request_name),
                 wait->kind == &for_replicas      ? ""
                 : wait->kind == &for_own_log_too ? "1 "
                                                  : "0 ",
                 wait->count, left_ms);
    return 0;
}

static repl_stream *stream_of(const wait *wait) { return ((const replica_waits *)wait->context)->failover->stream; }

static int64_t count_replicas(const wait *wait) {
    return (int64_t)(wait->kind == &for_replicas ? repl_stream_count_acknowledged(stream_of(wait), wait->offset)
                                                 : repl_stream_count_logged(stream_of(wait), wait->offset));
}

static bool is_in_own_log(const wait *wait) {
    return ((const replica_waits *)wait->context)->options->keeps_log && stream_of(wait)->logged_end > wait->offset;
}

static bool is_satisfied(const wait *wait) {
    return count_replicas(wait) >= wait->count && (wait->kind != &for_own_log_too || is_in_own_log(wait));
}

static void reply_progress(const wait *wait, reply *reply) {
    if (wait->kind != &for_replicas) {
        reply_array(reply, 2);
        reply_integer(reply, is_in_own_log(wait));
    }
    reply_integer(reply, count_replicas(wait));
}

void replica_waits_serve(replica_waits *waits) {
    repl_stream *stream = waits->failover->stream;
    if (!stream->has_new_acknowledgements && waits->logged_end == stream->logged_end &&
        waits->keeps_log == waits->options->keeps_log)
        return;
    stream->has_new_acknowledgements = false;
    waits->logged_end = stream->logged_end;
    waits->keeps_log = waits->options->keeps_log;
    list_each (each, &waits->clients, client, wait.node) {
        if (each->wait.kind == &for_own_log_too && !waits->keeps_log)
            blocking_interrupt(each, NO_LOG_ERROR);
        else if (is_satisfied(&each->wait))
            blocking_interrupt(each, NULL);
    }
}

/* A script or a transaction cannot wait, nor seal the turn's writes. WAITAOF must not report those as on disk. */
static void begin_wait(call *call, const wait_kind *kind, int64_t replica_count, int64_t timeout_ms) {
    replica_waits *waits = call->context;
    repl_stream *stream = waits->failover->stream;
    if (call->origin == FROM_CLIENT) repl_stream_seal(stream);
    uint64_t offset = kind == &for_replicas ? repl_stream_offset(stream) : repl_stream_unsealed_offset(stream);
    wait wanted = {kind, waits, .offset = offset, .count = replica_count};
    if (is_satisfied(&wanted) || call->origin != FROM_CLIENT) {
        reply_progress(&wanted, call->reply);
        return;
    }
    client *client = blocking_begin_call(call, kind, waits, timeout_ms);
    client->wait.offset = offset;
    client->wait.count = replica_count;
    list_append(&waits->clients, &client->wait.node);
    waits->keeps_log |= kind == &for_own_log_too;
    if (replica_count) repl_stream_ask_for_acknowledgements(stream);
}

static void wait_for_replicas(call *call) {
    const replica_waits *waits = call->context;
    int64_t wanted, timeout_ms;
    if (waits->failover->role == ROLE_REPLICA)
        reply_error(call->reply, "ERR WAIT cannot be used with replica instances.");
    else if (call_integer(call, call->args[1], &wanted) && call_timeout_ms(call, call->args[2], &timeout_ms))
        begin_wait(call, &for_replicas, wanted, timeout_ms);
}

static void wait_for_logs(call *call) {
    const replica_waits *waits = call->context;
    int64_t wants_own, timeout_ms;
    size_t replica_count;
    if (!call_integer(call, call->args[1], &wants_own)) return;
    if (wants_own != 0 && wants_own != 1) {
        reply_error(call->reply, "ERR value is out of range, value must between 0 and 1");
        return;
    }
    if (!call_count(call, call->args[2], &replica_count) || !call_timeout_ms(call, call->args[3], &timeout_ms)) return;
    if (waits->failover->role == ROLE_REPLICA)
        reply_error(call->reply, "ERR WAITAOF cannot be used with replica instances.");
    else if (wants_own && !waits->options->keeps_log)
        reply_error(call->reply, NO_LOG_ERROR);
    else
        begin_wait(call, wants_own ? &for_own_log_too : &for_replicas_logs, (int64_t)replica_count, timeout_ms);
}

static const command rows[] = {
    {"wait", wait_for_replicas, .arity = 3, .flags = NEEDS_PRIMARY | BLOCKS, .categories = ACL_CONNECTION,
     .summary = "Wait until some replicas hold all writes so far."},
    {"waitaof", wait_for_logs, .arity = 4, .flags = NEEDS_PRIMARY | BLOCKS, .categories = ACL_CONNECTION,
     .summary = "Wait until all writes so far are on disk, in this node's append-only log or in some replicas'."},
    {0},
};

const command_family wait_commands = {GROUP_SERVER, rows};
