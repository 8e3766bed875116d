/* Lets another module take a client's requests, to have the primary run them. That module is server/forward/. A node
 * that does not forward calls none of these hooks. */
#pragma once

#include "common/net/transport.h"
#include "server/dispatch/call.h"

struct client;

typedef enum destination {
    RUN_HERE,
    RUN_WITHOUT_DATA, /* it is only queued, or needs no data, so the node's role and state do not forbid it */
    HAND_OVER,        /* routing_hooks.take gets it */
    HOLD_BACK,        /* it stays unread, and the client has been blocked */
} destination;

typedef struct routing_hooks {
    /* Asked before each request. The call is NULL for a request that is malformed or empty. */
    destination (*choose)(struct routing_hooks *hooks, struct client *client, const call *call);
    void (*take)(struct routing_hooks *hooks, struct client *client, call *call);
    /* A client with a channel is being destroyed. */
    void (*forget)(struct client *client);
    /* Takes over the connection of a client that has sent LAPSE FORWARD, with the bytes to be written and read. */
    void (*adopt_link)(struct routing_hooks *hooks, transport *transport, slice unsent, slice unread);
} routing_hooks;

/* What a client keeps for forwarding. */
typedef struct routing {
    struct channel *channel;   /* to the primary, once it has forwarded something */
    size_t unanswered;         /* requests on that channel */
    size_t held_bytes;         /* of those, and of a reply that has come in part */
    int64_t gives_up_ms;       /* when its next request stops waiting for a primary, or 0 */
    uint64_t gave_up_position; /* the bytes that it had sent when it last gave up, or 0 */
    int64_t waited_ms;         /* for how long its next request has been blocked on another node */
    bool is_proxy;             /* it stands in for a client of a replica */
    bool becomes_link;         /* it has sent LAPSE FORWARD */
} routing;
