/* All of a node's clients, and the turn in which their commands run.
 *
 * Transports put what they read into one shared arena. clients_serve runs the requests where they lie, in batches
 * across connections, and clients_flush then writes each socket once. Only what is left over after that is copied into
 * a client's own buffers, so an idle client has none. */
#pragma once

#include "common/log.h"
#include "server/acl/access.h"
#include "server/clients/batching.h"
#include "server/clients/client.h"
#include "server/clients/key_locks.h"
#include "server/clients/key_waits.h"
#include "server/clients/pause.h"
#include "server/clients/settings.h"
#include "server/dispatch/dispatcher.h"

typedef struct clients_host {
    const client_options *options;
    dispatcher *dispatcher;
    cluster_clock *clock;
    const logger *logger;
    meter *meter;

    void *context;
    /* Takes over the connection of a client that upgrades, with the bytes that are still to be written and read. */
    void (*adopt_link)(void *context, transport *transport, slice unsent, slice unread);
    /* Appends a `connection` of client_list.h for each replication link; and closes one of them. */
    void (*list_links)(void *context, buffer *connections);
    void (*drop_link)(void *context, const transport *transport, const char *reason);

    config *config;
} clients_host;

enum { SPARE_REPLY_BUFFERS = 64 };

/* The most that clients_cron has seen one client hold, in the last few seconds. */
typedef struct recent_peak {
    size_t bytes;
    int64_t at_ms;
} recent_peak;

typedef struct clients {
    clients_host host;
    list_node all;             /* oldest first */
    list_node ready;           /* those with requests that may run */
    list_node touched;         /* those that need client_end_turn */
    list_node cron_order;      /* all clients, in the order in which clients_cron will check them */
    list_node monitors;        /* those that have sent MONITOR */
    dictionary by_id;          /* of client * */
    size_t count, proxy_count; /* the second are among the first */
    routing_hooks *routing;
    uint64_t last_id;
    buffer_limits limits;
    recent_peak input_peak, output_peak;
    buffer arena;
    buffer indexes;                     /* of requests in the arena that an I/O thread has parsed */
    buffer spares[SPARE_REPLY_BUFFERS]; /* empty reply buffers, for reuse */
    size_t spare_count;
    request_batch batch;
    client *running;

    timers timeouts; /* one for each client that waits */
    key_waits key_waits;
    key_locks key_locks;
    pubsub pubsub;
    tracking tracking;
    pauses pauses;
    access_control access;
    deferred_replies deferred;
    fresh_reads fresh;
    thread_stats threads;

    struct {
        uint64_t accepted, rejected, input_bytes, output_bytes, closed_for_output, evicted;
    } counters;
} clients;

extern const metric client_metrics[];

/* Registers the commands of connections, of users and of pub/sub. */
clients *clients_create(clients_host host);
void clients_destroy(clients *clients);

/* Makes a client of a new connection. It owns the transport from now on, even if it refuses the client. */
void clients_accept(clients *clients, transport *transport);

/* Gives a new connection its id, and returns that. */
uint64_t clients_assign_id(clients *clients, transport *transport);

/* Ids count up from a random start, so that one from another node, or from before a restart, names no client here. */
void clients_draw_first_id(clients *clients, uint64_t seed);

static inline slice client_id_bytes(const uint64_t *id) { return (slice){(const char *)id, sizeof *id}; }

/* The client with this id, or NULL if there is none or it has been killed. */
client *clients_find(const clients *clients, int64_t id);

/* Runs the commands that have come. */
void clients_serve(clients *clients);

/* From inside a script: serves and flushes all clients but the one that runs it. */
void clients_serve_others(clients *clients);

/* Writes the replies at the end of the turn. Returns when there is more to do, on the local clock. */
int64_t clients_flush(clients *clients);

/* Checks a share of the clients, and closes those that are idle or past a buffer limit. Call it `hz` times a second,
 * and each client is checked once a second. */
void clients_cron(clients *clients, int64_t hz);

/* A pool of reply buffers. The first gives `replies` a spare's memory if it has none. The second returns the memory to
 * the pool once the replies are written. */
void clients_take_reply_buffer(clients *clients, buffer *replies);
void clients_return_reply_buffer(clients *clients, buffer *replies);

static inline memory_account *client_account(const client *client) {
    return client->clients->host.dispatcher->store->host.account;
}

static inline bool client_reads_fresh(const client *client) {
    if (client->fresh.mode) return client->fresh.mode == READS_FRESH;
    return client->fresh.was_on_primary || client->clients->host.options->replica_reads == REPLICA_READS_FRESH;
}

/* Whether the client's writes go to the primary while this node is a replica. */
static inline bool client_forwards(const client *client) {
    return client->routing.is_proxy || client->clients->host.options->replica_writes == FORWARD_WRITES;
}

/* Whether protected mode keeps this peer out. */
static inline bool clients_are_protected_from(const clients *clients, const transport *peer) {
    return clients->host.options->protected_mode && !clients->access.acl.needs_password && !peer->is_local;
}

/* Those that have a connection of their own, which `maxclients` limits. */
static inline size_t clients_connected(const clients *clients) { return clients->count - clients->proxy_count; }

/* Whether over half of the budget for buffers is in use. Clients are then read and answered in smaller steps. */
static inline bool buffers_are_short(const clients *clients) {
    return clients->host.meter->bytes > clients->limits.budget_bytes / 2;
}
