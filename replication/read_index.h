/* Raft's read index: how a node learns that it holds every acknowledged write, and which of its writes are safe.
 *
 * A node runs one numbered round at a time. When a round has succeeded, the node holds every write that was
 * acknowledged before the round began.
 *
 * - A leader asks its voters whether they have voted in a newer term. If a quorum has not, no other node can have led
 *   when the round began. No timer takes part in that.
 * - A replica asks the node that it follows, which answers once a round of its own has succeeded. The answer goes
 *   behind all records so far, so the replica has applied them when it reads it. A voter's request names its term, and
 *   thereby confirms the leader for that request, without a round.
 *
 * A round outlasts links and roles: it is asked again of whoever can answer it. It never times out; its callers do.
 *
 * The node may also hold writes that can still be lost. So an answer carries the leader's safe offset, and newer ones
 * follow until all that came before the answer is safe. */
#pragma once

#include "replication/failover/failover.h"

typedef struct read_index {
    failover *failover;
    uint64_t begun, ended; /* rounds */
    read_refusal refusal;  /* of the one that ended last */
    bool is_wanted;        /* another round */

    /* Up to here the node's data can no longer be lost. UINT64_MAX if its primary holds no reply back. */
    uint64_t safe_offset;
    uint64_t wanted_safe_offset;
    uint64_t restarts; /* the stream's, which those two belong to */

    uint64_t write_end; /* the offset has to reach this in this turn, or 0: see read_index_note_write */
    /* A voter of an older release confirms a round by acknowledging an offset from after its beginning. */
    uint64_t marked_round, marked_offset;
} read_index;

/* Sees to it that round `begun + 1` begins. */
static inline void read_index_want_round(read_index *index) { index->is_wanted = true; }

/* Sees to it that `safe_offset` reaches this offset, if the writes become safe. */
static inline void read_index_want_safe(read_index *index, uint64_t offset) {
    index->wanted_safe_offset = MAX(index->wanted_safe_offset, offset);
}

/* Whether the node leads without voters, and so needs no round. */
bool read_index_is_trivial(const read_index *index);

/* On a leader: a write has just run, and its reply will wait until the offset at the end of this turn is safe. That
 * proves that the node still led only if the offset is new, so an empty batch is added if nothing else is. */
void read_index_note_write(read_index *index);

/* Ends the round if it can, and updates `safe_offset`. It follows failover_receive, and may be called again later in
 * the turn. `own_safe_offset` is the one up to which the node, if it leads, acknowledges writes. Returns whether
 * that has left read_index_send something to do. */
bool read_index_update(read_index *index, uint64_t own_safe_offset);

/* Answers replicas, and begins a round if one is wanted. It precedes failover_send. Returns 0 if it wants another turn
 * at once, or else NEVER. */
int64_t read_index_send(read_index *index);

/* For upstream.h and downstream.h. Each returns NULL, or why the link must end. */
const char *read_index_take_request(sender *sender, const Wire__ReadRound *request);
const char *read_index_take_confirmation(sender *sender, const Wire__ReadRound *confirmation);
const char *read_index_take_answer(receiver *receiver, const Wire__ReadAnswer *answer);
