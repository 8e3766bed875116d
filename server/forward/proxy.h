/* The client that stands in for a replica's client on the primary. It has the caller's address, name, user, database
 * and protocol, and a transport that reads and writes the items of one channel. */
#pragma once

#include "server/forward/downlink.h"

typedef struct proxy {
    transport transport;
    client *client;     /* which owns the transport, and so the proxy */
    downlink *downlink; /* NULL once that has closed */
    uint32_t number;
    list_node in_starved, in_full, in_unserved;

    buffer unfed; /* requests that the client has yet to take */
    buffer user;  /* the caller's name for it */
    bool has_user;
    uint64_t rights_digest; /* that of the user on the replica */
    uint32_t hops;

    bool is_stopped, has_ended, has_gone, is_recalled, is_returning;
    enum { NO_UNBLOCK, UNBLOCK_AS_TIMEOUT, UNBLOCK_WITH_ERROR } unblock;
} proxy;

static inline proxy *proxy_of(const client *client) { return CONTAINER_OF(client->transport, proxy, transport); }

void proxy_create(downlink *downlink, uint32_t number);

/* The link has closed, so the client is closed too. */
void proxy_abandon(proxy *proxy);

/* Handles an item from the replica. Returns NULL, or what is wrong with it. */
const char *proxy_take(proxy *proxy, item item);

/* Runs no more of its requests, and tells the replica so once the others are answered. */
void proxy_recall(proxy *proxy);

/* For a proxy that is on the link's `starved`, `full` or `unserved` list. Each takes it off when it is done. */
void proxy_feed(proxy *proxy);
void proxy_make_writable(proxy *proxy);
void proxy_serve(proxy *proxy);

/* The error if the caller may not run this command here, whatever its user's rules say; or NULL. */
const char *proxy_refusal(client *client, const command *row);
