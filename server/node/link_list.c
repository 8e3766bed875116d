#include "server/node/link_list.h"

#include "server/clients/client_list.h"

void link_list_collect(const failover *failover, buffer *connections) {
    const receiver *receiver = failover->receiver;
    if (receiver && receiver->state >= LOADING_SNAPSHOT)
        *BUFFER_PUSH(connections, connection) =
            (connection){LINK_TO_PRIMARY, receiver->link.transport, receiver->heard_ms};
    list_each (each, &failover->stream->senders, sender, node)
        *BUFFER_PUSH(connections, connection) = (connection){LINK_TO_REPLICA, each->link.transport, each->heard_ms};
}

void link_list_drop(failover *failover, const transport *transport, const char *reason) {
    list_each (each, &failover->stream->senders, sender, node)
        if (each->link.transport == transport) sender_drop(each, reason);
    if (failover->receiver && failover->receiver->link.transport == transport)
        receiver_disconnect(failover->receiver, reason);
}
