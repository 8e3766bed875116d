/* One connection on the client port: its bytes in and out, and whether its next command may run. */
#pragma once

#include "common/net/transport.h"
#include "proto/request.h"
#include "server/clients/blocking.h"
#include "server/clients/buffer_limits.h"
#include "server/clients/deferred_replies.h"
#include "server/clients/fresh_reads.h"
#include "server/clients/input.h"
#include "server/clients/output.h"
#include "server/clients/routing.h"
#include "server/dispatch/dispatcher.h"
#include "server/pubsub/pubsub.h"
#include "server/pubsub/tracking.h"

typedef enum client_state {
    CLIENT_OPEN,
    CLIENT_QUITS,     /* it is closed once its replies are written */
    CLIENT_IS_KILLED, /* it is closed at the end of the turn */
    CLIENT_UPGRADES,  /* its connection becomes a replication link */
} client_state;

typedef struct client {
    session session;
    struct clients *clients;
    transport *transport;
    client_state state;
    list_node in_all, in_ready, in_touched, in_cron_order, in_monitors;

    input input;
    output output;
    buffer_use use;
    bool is_running; /* also while its script lets other clients be served */
    size_t commands_this_turn;
    uint64_t commands_run; /* with those of its scripts and transactions */
    deferral deferral;
    fresh_client fresh;
    routing routing;
    wait wait;
    subscriber subscriptions[SUBSCRIPTION_KINDS];
    tracker *tracker;     /* NULL while tracking is off */
    list_node redirected; /* the trackers that send their messages here */

    uint64_t id;
    buffer name, library_name, library_version;
    const known_command *last_command;
    unsigned replconf_flags;     /* what it has asked for with REPLCONF: see server/rdb/export/sync_command.c */
    bool is_no_evict;            /* set by CLIENT NO-EVICT */
    int64_t active_ms, wrote_ms; /* on the local clock */
} client;

/* The client that sent the command. Only for commands that scripts cannot call. */
static inline client *client_of(const call *call) { return CONTAINER_OF(call->session, client, session); }

client *client_create(struct clients *clients, transport *transport);
void client_destroy(client *client);

static inline size_t client_unread_bytes(const client *client) {
    return client->input.unread.length + client->input.arguments.bytes;
}

static inline size_t client_unsent_bytes(const client *client) {
    return output_unsent_bytes(&client->output, &client->session.reply);
}

/* The position in its output where the next reply will start. */
static inline uint64_t client_output_end(const client *client) {
    return client->output.sent_bytes + client_unsent_bytes(client);
}

/* As Redis shows it: -1 without tracking, and 0 without redirection. */
static inline int64_t client_redirect_id(const client *client) {
    return client->tracker ? (int64_t)client->tracker->redirect_id : -1;
}

bool client_may_run(const client *client);

/* Schedules client_end_turn for the client. Call it after adding to the client's replies or changing its state. */
void client_touch(client *client);

/* client_touch, and also queues the client's requests to run, if they may. */
void client_wake(client *client);

/* Closes the client at the end of the turn, without sending its replies. The reason is logged unless it is NULL. */
void client_kill(client *client, const char *reason);

/* Closes the client for a command such as CLIENT KILL, and sends it no more messages. A client that closes itself still
 * gets the reply. */
void client_close_by_command(client *client);

/* Ends the client's blocking, subscriptions, tracking and MONITOR. */
void client_clear_modes(client *client);

/* Returns where to write a push message, such as a published one. NULL if the client is being closed. */
reply *client_push(client *client);

/* Writes as much as the socket takes, up to the first deferred reply. The client must not be running a command. */
void client_write(client *client);

/* Writes the client's output, frees its empty buffers, and destroys the client if it is finished. */
void client_end_turn(client *client);
