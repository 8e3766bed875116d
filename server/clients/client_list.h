/* Lists and closes connections: those of clients, and the replication links, which the node supplies. */
#pragma once

#include "common/net/transport.h"
#include "server/dispatch/call.h"

struct client;

typedef enum connection_type {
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

/* The fields of CLIENT LIST that its filters use too. */

typedef struct client_flags {
    char letters[24];
} client_flags;

#define REDIRECT_CAPABILITY "r"

client_flags client_flags_of(const struct client *client, connection_type type);
const char *client_capabilities(const struct client *client);
int64_t client_age_seconds(const struct client *client);
int64_t client_idle_seconds(const struct client *client);

/* Appends the client's line of CLIENT LIST, without the newline. */
void client_describe(const struct client *client, buffer *text);

/* CLIENT INFO, LIST and KILL. */
void client_info_command(call *call);
void client_list_command(call *call);
void client_kill_command(call *call);
