#include "server/node/wait.h"

#include "server/commands/arguments.h"
#include "server/node/node.h"

static void reply_acknowledged(client *client) {
    const node *node = client->wait.context;
    reply_integer(&client->session.reply, (int64_t)repl_stream_count_acknowledged(node->stream, client->wait.offset));
}

static const wait_kind for_replicas = {reply_acknowledged};

void wait_serve(node *node) {
    if (!node->stream->has_new_acknowledgements) return;
    node->stream->has_new_acknowledgements = false;
    list_each (each, &node->role.waiting, client, wait.node) {
        if ((int64_t)repl_stream_count_acknowledged(node->stream, each->wait.offset) < each->wait.count) continue;
        reply_acknowledged(each);
        blocking_end(each);
    }
}

static void wait_for_replicas(call *call) {
    node *node = call->context;
    int64_t wanted, timeout_ms;
    if (node->role.receiver) {
        reply_error(call->reply, "ERR WAIT cannot be used with replica instances.");
        return;
    }
    if (!call_integer(call, call->args[1], &wanted) || !call_timeout_ms(call, call->args[2], &timeout_ms)) return;
    if (call->origin == FROM_CLIENT) repl_stream_seal(node->stream);
    int64_t count = (int64_t)repl_stream_count_acknowledged(node->stream, repl_stream_offset(node->stream));
    if (count >= wanted || call->origin != FROM_CLIENT) {
        reply_integer(call->reply, count);
        return;
    }
    client *client = client_of(call);
    blocking_begin(client, &for_replicas, node, timeout_ms);
    client->wait.offset = repl_stream_offset(node->stream);
    client->wait.count = wanted;
    list_append(&node->role.waiting, &client->wait.node);
    repl_stream_ask_for_acknowledgements(node->stream);
}

static const command rows[] = {
    {"wait", wait_for_replicas, .arity = 3, .flags = BLOCKS,
     .summary = "Wait until some replicas hold all writes so far."},
    {0},
};

const command_family wait_commands = {"server", rows};
