#include "server/node/wait.h"

#include "server/clients/clients.h"
#include "server/commands/shared/arguments.h"

static void reply_acknowledged(client *client) {
    const replica_waits *waits = client->wait.context;
    reply_integer(&client->session.reply,
                  (int64_t)repl_stream_count_acknowledged(waits->failover->stream, client->wait.offset));
}

static const wait_kind for_replicas = {reply_acknowledged};

void replica_waits_serve(replica_waits *waits) {
    if (!waits->failover->stream->has_new_acknowledgements) return;
    waits->failover->stream->has_new_acknowledgements = false;
    list_each (each, &waits->clients, client, wait.node) {
        if ((int64_t)repl_stream_count_acknowledged(waits->failover->stream, each->wait.offset) < each->wait.count)
            continue;
        blocking_interrupt(each, NULL);
    }
}

static void wait_for_replicas(call *call) {
    replica_waits *waits = call->context;
    int64_t wanted, timeout_ms;
    if (waits->failover->role == ROLE_REPLICA) {
        reply_error(call->reply, "ERR WAIT cannot be used with replica instances.");
        return;
    }
    if (!call_integer(call, call->args[1], &wanted) || !call_timeout_ms(call, call->args[2], &timeout_ms)) return;
    if (call->origin == FROM_CLIENT) repl_stream_seal(waits->failover->stream);
    int64_t count =
        (int64_t)repl_stream_count_acknowledged(waits->failover->stream, repl_stream_offset(waits->failover->stream));
    if (count >= wanted || call->origin != FROM_CLIENT) {
        reply_integer(call->reply, count);
        return;
    }
    client *client = blocking_begin_call(call, &for_replicas, waits, timeout_ms);
    client->wait.offset = repl_stream_offset(waits->failover->stream);
    client->wait.count = wanted;
    list_append(&waits->clients, &client->wait.node);
    repl_stream_ask_for_acknowledgements(waits->failover->stream);
}

static const command rows[] = {
    {"wait", wait_for_replicas, .arity = 3, .flags = BLOCKS, .categories = ACL_CONNECTION,
     .summary = "Wait until some replicas hold all writes so far."},
    {0},
};

const command_family wait_commands = {GROUP_SERVER, rows};
