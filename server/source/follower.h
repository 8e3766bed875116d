/* Follows a live Redis or Valkey, the *source*, by that server's own replication protocol.
 *
 * The node is an ordinary replica whose receiver has found that its primary is not Lapse. From then on this module
 * drives the receiver's link and state, so INFO, ROLE, CLIENT KILL and REPLICAOF need to know nothing of it. Whoever
 * disconnects the receiver ends a load too, and the follower tidies up in its next turn.
 *
 * The source's commands make records as a primary's do, in a history that begins with each full sync. So Lapse replicas
 * and files follow this node as they would any other.
 *
 * What fails for the link's sake is tried again. What would fail again, or would leave the data different from the
 * source's, makes it give up until the next REPLICAOF. */
#pragma once

#include "replication/failover/failover.h"
#include "server/rdb/import.h"
#include "server/rdb/replayer.h"
#include "server/source/psync.h"
#include "server/store/store_dataset.h"

/* Set the first three fields, and zero the rest. */
typedef struct follower {
    failover *failover;
    dispatcher *dispatcher;
    store_dataset *data;

    bool is_active; /* the receiver is this module's */
    bool has_link;  /* as of its last look at the receiver */
    psync psync;
    importer *importer; /* during a full sync */
    replayer *replayer; /* from the first full sync on */

    /* How far the data is. It holds only while the node's own history is still `history_id`. */
    source_position position;
    char history_id[HISTORY_ID_BYTES + 1];

    bool is_applying;    /* the link's input must not move, though a slow script polls the sockets */
    size_t wanted_bytes; /* to read ahead, if the next command or transaction needs more than the usual amount */

    int forks; /* the full syncs that it has asked for since it last followed for a minute */
    int64_t dial_at_ms, following_since_ms;
} follower;

/* Their module is the follower. */
extern const metric follower_metrics[];

void follower_free(follower *follower);

/* Takes in what the source has sent, for a slice of time. It comes after failover_receive, and not inside a group. */
void follower_receive(follower *follower);

/* Dials and acknowledges. Returns when it next has something to do, on the local clock. */
int64_t follower_send(follower *follower);

/* Whether the link to a source is up, and its data loaded. */
static inline bool follower_is_following(const follower *follower) {
    const receiver *receiver = follower->failover->receiver;
    return receiver && receiver->is_redis && receiver->state == FOLLOWING;
}
