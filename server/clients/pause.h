/* Holding commands back. A request that may not run stays unread, and its client waits until the pause ends. Expiry and
 * eviction are held too, so a primary's data stands still. */
#pragma once

#include "common/containers/list.h"
#include "server/dispatch/dispatcher.h"

struct client;
struct clients;

typedef enum pause_scope { PAUSE_NOTHING, PAUSE_WRITES, PAUSE_DATA, PAUSE_ALL } pause_scope;

/* Each has a pause of its own, so that CLIENT UNPAUSE cannot end one that the node relies on. */
typedef enum pause_owner {
    PAUSED_BY_COMMAND,
    PAUSED_BY_FAILOVER,
    PAUSED_BY_DISK,
    PAUSED_BY_THROTTLE,
    PAUSE_OWNERS
} pause_owner;

typedef struct pauses {
    pause_scope scope; /* the widest of them */
    struct owned_pause {
        pause_scope scope;
        int64_t until_ms; /* on the local clock, or NEVER */
    } owned[PAUSE_OWNERS];
    list_node held; /* clients, in the order that they came */
} pauses;

/* If the owner has a pause already, it gets the wider scope and the later end. */
void pause_begin(struct clients *clients, pause_owner owner, pause_scope scope, int64_t until_ms);
void pause_end(struct clients *clients, pause_owner owner);

/* A hello never waits, since Sentinel's PING is behind it on the same connection. */
bool request_is_sentinel_hello(const known_command *known, const slice *args, size_t count);

/* During a pause: makes the client wait if this command, which may be NULL, has to. Returns whether it does. */
bool pause_hold(struct client *client, const known_command *known, const slice *args, size_t count);

void pause_time_out(struct clients *clients);
int64_t pause_next_ms(const pauses *pauses);

/* CLIENT PAUSE and UNPAUSE. */
void client_pause_command(call *call);
void client_unpause_command(call *call);
