/* `replica-writes forward`: a replica has its primary run the commands that need one.
 *
 *     router.h    which requests are forwarded, and what a client waits for
 *     channel.h   one client's requests on their way to the primary, and the replies
 *     uplink.h    a replica's link to its primary, which carries the channels
 *     link.h      the frames on such a link
 *     downlink.h  the primary's end of it
 *     proxy.h     the client that stands in for a channel on the primary
 *
 * A proxy is a client like any other. So blocking, pauses, rights and the wait for a voter need no second path, and a
 * replica in the middle of a chain forwards a proxy's requests as it does its own clients'.
 *
 * A request is sent again only after ITEM_RETURNED has said that it has not run, or if no byte of it has left. */
#pragma once

#include "replication/failover/failover.h"
#include "server/clients/clients.h"

typedef struct forwarding {
    routing_hooks hooks;
    clients *clients;
    failover *failover;

    /* As a replica. */
    list_node uplinks;      /* the current one, and those to earlier primaries that still owe replies */
    struct uplink *current; /* or NULL */
    int64_t dial_at_ms;
    list_node waiting; /* clients that wait for a primary, or for the data after a switch */
    char refusal[256]; /* the error for a primary that takes no forwarded commands, or "" */
    int64_t refused_ms;

    /* As a primary, or in the middle of a chain. */
    list_node downlinks;
    bool is_draining;

    /* After it has stopped leading. */
    int64_t holds_reads_until_ms;
    struct {
        uint64_t offset;   /* up to which its last writes await the new primary's word, or 0 */
        uint64_t restarts; /* the stream's at that time */
        bool is_safe;
    } last_writes;

    struct {
        uint64_t sent, returned, refused, lost, links;
    } counters;
} forwarding;

extern const metric forwarding_metrics[];

void forwarding_init(forwarding *forwarding, clients *clients, failover *failover);

/* The clients must still be there. */
void forwarding_free(forwarding *forwarding);

/* LAPSE FORWARD. */
void forwarding_link_command(const forwarding *forwarding, call *call);

/* In each turn, after the replication link has been read and before commands run. */
void forwarding_receive(forwarding *forwarding);

/* In each turn, after the records have been sealed and the clients' replies written. Returns when it next has something
 * to do, on the local clock. */
int64_t forwarding_send(forwarding *forwarding);

/* The node has stopped leading. Returns whether the replies to its last writes can go on waiting. */
bool forwarding_step_down(forwarding *forwarding);

/* The offset up to which writes may be acknowledged, given what the voters and the log allow. */
static inline uint64_t forwarding_safe_offset(const forwarding *forwarding, uint64_t own_offset) {
    if (!forwarding->last_writes.offset) return own_offset;
    return forwarding->last_writes.is_safe ? forwarding->last_writes.offset : 0;
}

/* For a node that is about to stop: hands its replicas' requests back to them. Returns whether that is done. */
bool forwarding_drain(forwarding *forwarding);

static inline int64_t forwarding_now_ms(const forwarding *forwarding) { return forwarding->failover->clock->local_ms; }

static inline int64_t forwarding_link_timeout_ms(const forwarding *forwarding) {
    return 1000 * forwarding->failover->stream->host.options->timeout_seconds;
}
