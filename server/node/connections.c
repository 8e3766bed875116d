#include "server/node/connections.h"

#include "replication/sender.h"
#include "server/node/node.h"

void node_list_links(void *context, buffer *connections) {
    const node *node = context;
    const receiver *receiver = node->role.receiver;
    if (receiver && receiver->state >= LOADING_SNAPSHOT)
        *BUFFER_PUSH(connections, connection) =
            (connection){LINK_TO_PRIMARY, receiver->link.transport, receiver->heard_ms};
    list_each (each, &node->stream->senders, sender, node)
        *BUFFER_PUSH(connections, connection) = (connection){LINK_TO_REPLICA, each->link.transport, each->heard_ms};
}

void node_drop_link(void *context, const transport *transport, const char *reason) {
    node *node = context;
    list_each (each, &node->stream->senders, sender, node)
        if (each->link.transport == transport) sender_drop(each, reason);
    if (node->role.receiver && node->role.receiver->link.transport == transport) {
        receiver_disconnect(node->role.receiver, reason);
        role_guard_data(node);
    }
}
