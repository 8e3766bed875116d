/* LAPSE TAKEOVER: makes the source that this node follows read-only, and leads in its place.
 *
 * It talks to the source on a connection of its own. After each stage's replies it waits until the follower has applied
 * the offset that they gave.
 *
 *     CHECKING   the source is a primary, no Sentinel watches it, and no other takeover has a connection to it; it is
 *                repeated while the follower is far behind
 *     PAUSING    CLIENT PAUSE WRITE
 *     DEMOTING   INFO for the role, REPLICAOF this node, and INFO for the last offset, in one transaction; then this
 *                node leads
 *     RELEASING  CLIENT UNPAUSE, behind REPLICAOF NO ONE if the takeover has failed after DEMOTING began
 *
 * The connection names itself before it looks for others, so two takeovers never pass CHECKING together. That makes it
 * safe to undo a transaction whose reply has not come. A new connection has no such claim, and looks first.
 *
 * Only the transaction keeps writes from being lost. The pause sees to it that none is still on its way then, since a
 * source that is demoted may drop its replicas. REPLICAOF is the one way to stop all writes: the scripts of Redis 6
 * ignore `min-replicas-to-write`. */
#pragma once

#include "server/source/follower.h"
#include "server/source/source_replies.h"

typedef enum takeover_stage { NO_TAKEOVER, CHECKING, PAUSING, DEMOTING, RELEASING } takeover_stage;

typedef struct takeover {
    follower *follower;
    list_node callers; /* the client that waits for the result, unless it has gone */

    takeover_stage stage;
    endpoint source;
    frame_link link;
    source_replies replies;
    int64_t source_client_id; /* of the connection that may demote the source; 0 before it is known */
    int checks;
    int64_t deadline_ms, stage_began_ms, paused_ms, dialled_ms;

    endpoint own;    /* this node's address, as the transaction gives it */
    bool is_looking; /* whether the source names this node, before a new connection releases it */
    bool may_have_paused, may_have_demoted, is_source_replica;
    char problem[256]; /* why it has failed, or "" */
} takeover;

void takeover_init(takeover *takeover, follower *follower);

/* The clients must have been destroyed. */
void takeover_free(takeover *takeover);

void takeover_command(takeover *takeover, call *call);

static inline bool takeover_is_running(const takeover *takeover) { return takeover->stage != NO_TAKEOVER; }

/* Takes the source's replies, and may make the node lead. It comes after follower_receive. */
void takeover_receive(takeover *takeover);

/* Returns when it next has something to do, on the local clock. */
int64_t takeover_send(takeover *takeover);
