/* Lists and closes connections: those of clients, and the replication links, which the node supplies. */
#pragma once

#include "common/net/transport.h"
#include "server/dispatch/call.h"

struct client;

typedef enum connection_type {
    ANY_CONNECTION,
    NORMAL_CLIENT,
    SUBSCRIBED_CLIENT,
    LINK_TO_REPLICA,
    LINK_TO_PRIMARY,
} connection_type;

typedef struct connection {
    connection_type type;
    transport *transport;
    int64_t active_ms;     /* on the local clock */
    struct client *client; /* NULL for a link */
} connection;

/* Appends the client's line of CLIENT LIST, without the newline. */
void client_describe(const struct client *client, buffer *text);

/* CLIENT INFO, LIST and KILL. */
void client_info_command(call *call);
void client_list_command(call *call);
void client_kill_command(call *call);
