/* Client-side caching: which clients may hold a copy of which keys, and telling them when it is no longer good.
 *
 * A key is known by its name alone, in whatever database, and is forgotten once its readers have been told. A needless
 * invalidation is always safe, and that is how the table stays within its limits.
 *
 * Each key's next deadline, its own or a field's, is kept with it, and its readers are told then, by this node's clock.
 * Waiting for the Delete would let a dead key live on in the clients of a replica that is cut off, or of a primary that
 * is late or paused. */
#pragma once

#include "common/containers/timers.h"
#include "server/dispatch/call.h"
#include "server/pubsub/prefix_index.h"

struct client;
struct clients;

enum {
    TRACKS_BY_PREFIX = 1 << 0, /* BCAST */
    TRACKS_OPT_IN = 1 << 1,
    TRACKS_OPT_OUT = 1 << 2,
    TRACKS_NO_LOOP = 1 << 3,
};

/* The state of a client that has tracking on. */
typedef struct tracker {
    struct client *client;
    list_node in_all, in_pending, in_recipient;
    unsigned mode;
    bool has_opted; /* CLIENT CACHING has come, for the next command or transaction */

    uint64_t redirect_id;     /* or 0 */
    struct client *recipient; /* the client itself, or the one with that id; NULL if that has gone */

    struct read_set *read_set; /* the keys that it has read */
    subscriber prefixes;

    /* The invalidations to be sent at the end of the turn. */
    bool has_pending_flush;
    buffer pending_messages; /* one for each prefix under which keys have changed */
    size_t pending_bytes;    /* of their keys */
} tracker;

typedef struct tracking {
    meter meter; /* a part of the clients' */
    list_node trackers, pending;
    size_t tracker_count;
    observer observer; /* observes only while there are any */

    subscription_index keys, prefixes;
    prefix_index prefix_index;
    timers deadlines;            /* of keys, on the cluster clock */
    list_node abandoned;         /* read sets that no client has any more; they leave the table bit by bit */
    dictionary_walk trim_cursor; /* the key that goes next when the table is full */
    size_t subscription_count;   /* pairs of a key and a reader */
    size_t recent_count;         /* of those, the ones added since the last tracking_end_turn */
} tracking;

void tracking_init(tracking *tracking, const store *store, meter *meter);

/* All clients must have been destroyed. */
void tracking_free(tracking *tracking);

/* Turns tracking on, or changes its options. Messages go to `redirect`, unless that is NULL. */
void tracking_start(struct client *client, unsigned mode, struct client *redirect);
void tracking_add_prefix(tracker *tracker, slice prefix);
void tracking_stop(struct client *client);

/* Whether all that the client's current command reads is to be tracked. */
bool tracking_would_track(const tracker *tracker);

/* Forgets the keys that the client has read, and queues a message that invalidates its whole cache. */
void tracking_flush(tracker *tracker);

/* Marks the redirections to this client as broken. Call it before destroying the client. */
void tracking_break_redirects(struct client *client);

/* After each command of a client that has tracking on. */
void tracking_end_command(tracker *tracker, const call *call);

/* Before the sockets are written, and not inside a command: sends the invalidations that are queued or due, and trims
 * the table. Returns when there is more to do, on the local clock. */
int64_t tracking_end_turn(struct clients *clients);

/* CLIENT TRACKING, CACHING, GETREDIR and TRACKINGINFO. */
void client_tracking_command(call *call);
void client_caching_command(call *call);
void client_getredir_command(call *call);
void client_trackinginfo_command(call *call);
