/* One connection on the client port: its bytes in and out, and whether its next command may run. */
#pragma once

#include "common/net/transport.h"
#include "proto/request.h"
#include "server/clients/blocking.h"
#include "server/clients/buffer_limits.h"
#include "server/clients/deferred_replies.h"
#include "server/clients/input.h"
#include "server/clients/output.h"
#include "server/dispatch/dispatcher.h"
#include "server/pubsub/pubsub.h"
#include "server/pubsub/tracking.h"

typedef enum client_fate {
    CLIENT_LIVES,
    CLIENT_QUITS,     /* it is closed once its replies are written */
    CLIENT_IS_KILLED, /* it is closed at the end of the turn */
    CLIENT_UPGRADES,  /* its connection becomes a replication link */
} client_fate;

typedef struct client {
    session session;
    struct clients *clients;
    transport *transport;
    client_fate fate;
    list_node in_all, in_ready, in_touched, in_patrolled, in_monitors;

    input input;
    output output;
    buffer_use use;
    bool is_running; /* also while its script lets other clients be served */
    size_t commands_this_turn;
    deferral deferral;
    wait wait;
    subscriber subscriptions[SUBSCRIPTION_KINDS];
    tracker *tracker;     /* NULL while tracking is off */
    list_node redirected; /* the trackers that send their messages here */

    uint64_t id;
    buffer name, library_name, library_version;
    const known_command *last_command;
    bool is_spared;              /* CLIENT NO-EVICT */
    int64_t active_ms, wrote_ms; /* on the local clock */
} client;

/* For a command that scripts cannot call. */
static inline client *client_of(const call *call) { return CONTAINER_OF(call->session, client, session); }

client *client_create(struct clients *clients, transport *transport);
void client_destroy(client *client);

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

/* Sentinel names its connection sentinel-XXXXXXXX-cmd. */
static inline bool client_is_sentinel(const client *client) {
    slice name = buffer_slice(&client->name);
    return slice_equals(slice_first(name, 9), SLICE("sentinel-")) &&
           slice_equals(slice_after(name, name.length - 4), SLICE("-cmd"));
}

bool client_may_run(const client *client);

/* Has the client settled at the end of this turn. Whatever adds to its replies or changes its fate calls this. */
void client_touch(client *client);

/* The same, and if it has requests that may run, they do. */
void client_wake(client *client);

/* The reason, if there is one, goes to the log. */
void client_kill(client *client, const char *reason);

/* Closes it, and sends it no more messages. If its own command asks for this, it still gets the reply. */
void client_dismiss(client *client);

/* Ends all that has the client wait for something or be sent messages. */
void client_withdraw(client *client);

/* Where to write a message that the client has not asked for. NULL if it is being closed. */
reply *client_push(client *client);

/* Writes what the socket takes of the replies that are not held. Not while it is running. */
void client_write(client *client);

/* Writes what it can, gives back the buffers that are empty, and closes the client if its time has come. */
void client_settle(client *client);
