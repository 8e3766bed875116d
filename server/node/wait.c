#include "server/node/wait.h"

#include "server/commands/arguments.h"
#include "server/node/node.h"

static void reply_acknowledged(client *client) {
    const node *node = client->wait.context;
    reply_integer(&client->session.reply, (int64_t)feed_count_acknowledged(node->feed, client->wait.offset));
}

static const wait_kind for_replicas = {reply_acknowledged};

void wait_serve(node *node) {
    if (!node->feed->has_new_acknowledgements) return;
    node->feed->has_new_acknowledgements = false;
    list_each (each, &node->role.waiting, client, wait.node) {
        if ((int64_t)feed_count_acknowledged(node->feed, each->wait.offset) < each->wait.count) continue;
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
    if (call->origin == FROM_CLIENT) feed_seal(node->feed);
    int64_t count = (int64_t)feed_count_acknowledged(node->feed, feed_offset(node->feed));
    if (count >= wanted || call->origin != FROM_CLIENT) {
        reply_integer(call->reply, count);
        return;
    }
    client *client = client_of(call);
    blocking_begin(client, &for_replicas, node, timeout_ms);
    client->wait.offset = feed_offset(node->feed);
    client->wait.count = wanted;
    list_append(&node->role.waiting, &client->wait.node);
    feed_ask_for_acknowledgements(node->feed);
}

static const command rows[] = {
    {"wait", wait_for_replicas, .arity = 3, .flags = BLOCKS,
     .summary = "Wait until some replicas hold all writes so far."},
    {0},
};

const command_family wait_commands = {"server", rows};
