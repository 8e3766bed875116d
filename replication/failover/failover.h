/* The state machine that decides whether a node is a primary or a replica. Sentinel chooses the primary; this makes
 * its choice safe, by the rules that docs/failover.md explains.
 *
 *     role.h            the four roles, and the legal moves between them
 *     vote_state.h      the node's term and vote, and the voters that it knows of (voter_set.h)
 *     state_saver.h     keeps those in the state file
 *     election.h        how a candidate wins a term
 *     vote_handler.h    how the other nodes answer it
 *     admission.h       which replicas may sync from a node
 *     membership.h      how a leader forms and changes the voter set
 *     switchover.h      the FAILOVER command
 *     silence.h         how a replica notices that its primary has restarted
 *     discovery.h       how nodes find their primary without Sentinel
 *     missing_voters.h  what a node says while it lacks a quorum
 *
 * A node that shows itself as a primary does not lead until it has won an election: at its start, and again whenever
 * one of its replicas has voted in a newer term. */
#pragma once

#include "replication/failover/discovery.h"
#include "replication/failover/election.h"
#include "replication/failover/membership.h"
#include "replication/failover/missing_voters.h"
#include "replication/failover/silence.h"
#include "replication/failover/state_saver.h"
#include "replication/failover/switchover.h"
#include "replication/receiver.h"

typedef enum write_acks { WRITE_ACKS_AUTO, WRITE_ACKS_OFF } write_acks;

typedef struct failover_options {
    endpoint replicaof; /* its port is 0 on a primary. It follows the role, so that CONFIG REWRITE saves that. */
    int64_t priority;
    write_acks write_acks;
    bool recovers_from_replicas, may_chain;
    int64_t handover_timeout_ms;
} failover_options;

extern const option failover_option_table[];

/* What failover needs from the server around it. */
typedef struct failover_host {
    failover_options *options;
    const size_t *sentinel_count; /* that have greeted this node */
    const bool *is_leaving;       /* it is about to stop, and takes part until others have taken its place */
    const bool *is_stopping;
    const char *disk_refusal; /* the error that writes would get for the sake of the node's files, or "" */

    void *context;
    /* Never fails at once: the transport is congested until it has connected, or else it ends. */
    transport *(*dial)(void *context, const endpoint *address);
    int (*own_port)(void *context);
    /* Begins to write the state file or, for NULL, to check that it could. It ends with state_saver_finish_job. */
    void (*save_state)(void *context, const saved_state *state);
    /* Called after each move. */
    void (*role_changed)(void *context, role from);
} failover_host;

/* Which commands are paused: none, writes, or all that read or write data. */
typedef enum failover_hold { HOLD_NOTHING, HOLD_WRITES, HOLD_DATA } failover_hold;

typedef struct failover {
    failover_host host;
    repl_stream *stream;
    cluster_clock *clock; /* this and the next are the stream's */
    const logger *logger;

    role role;
    receiver *receiver; /* exactly while it is a replica */
    endpoint primary;   /* unlike the option, it is cleared only when a promotion is done */
    int64_t dial_at_ms;

    election election;
    membership membership;
    switchover switchover;
    state_saver saver;
    silence_watch silence;
    discovery discovery;
    missing_voters missing;
    int64_t wake_ms; /* when those next have something to do */

    bool has_started;             /* the node's files have been loaded */
    bool has_led, has_led_voters; /* since then */
    bool has_been_ready;          /* it has caught up, and any seat that it was to take is agreed */
    /* The data's count of changes when the node first led without voters, or else UINT64_MAX. Until the count moves, a
     * replica that is ahead makes this node recover from it. */
    uint64_t changes_at_start;
    int64_t hold_data_until_ms; /* after this, a candidate answers LOADING instead of making clients wait */
    failover_hold hold;         /* as of the start of this turn */

    /* What the vote handler has heard in this turn. */
    bool is_challenged;        /* by a replica with a newer term, or with data that this node lacks */
    endpoint announced_leader; /* its port is 0 if there is none */
} failover;

/* It starts as a candidate. The stream's host must point to this struct's `role`. */
void failover_init(failover *failover, repl_stream *stream, failover_host host);
void failover_free(failover *failover);

/* Starting. A node calls these in this order. */

/* Takes the role that the options give, or that the state file does. `saved` is NULL if there is no such file. */
void failover_restore(failover *failover, const saved_state *saved);
/* From here on only records change the data: those of the node's files, or later of another node. */
void failover_begin_recovery(failover *failover);
/* The files have been loaded. `written` is the last clock reading in them, or NULL if they held no history. */
void failover_finish_loading(failover *failover, const saved_clock *written);

/* Stopping. While `is_stopping` is set, a node with voters neither follows nor changes its data. */

/* Its files are complete, and it will not go on: marks the stop as clean. Returns whether that has been saved. */
bool failover_finish_stopping(failover *failover);

/* A turn. */

/* Reads all links, and moves the state machine on. It comes before commands run. */
void failover_receive(failover *failover);
/* Writes to all links. Returns when it next has something to do, on the local clock. */
int64_t failover_send(failover *failover);

/* What REPLICAOF asks for. */
typedef struct role_order {
    endpoint primary;       /* its port is 0 for NO ONE */
    bool is_in_transaction; /* as Sentinel's orders are */
    bool is_forced;         /* the node leaves its group */
} role_order;

/* Returns NULL, or why the order is not clear. */
const char *failover_check_order(const failover *failover, const role_order *order);

void failover_obey(failover *failover, const role_order *order);

/* Questions. */

/* Whether the voters' rules are in force, as far as this node knows. */
static inline bool failover_has_voters(const failover *failover) {
    return failover->stream->vote_state.voter_set.count && failover->host.options->write_acks == WRITE_ACKS_AUTO;
}

/* On a replica: whether a primary that takes writes has vouched for its data within the last second. */
bool failover_hears_working_primary(const failover *failover);

/* On a replica: how far it is in its primary's stream. */
static inline uint64_t failover_applied_offset(const failover *failover) {
    return failover->receiver->is_redis ? failover->receiver->redis_offset : repl_stream_offset(failover->stream);
}

/* Whether the node has no data that it may serve. */
bool failover_is_loading(const failover *failover);

static inline failover_hold failover_held_commands(const failover *failover) {
    return failover->switchover.state ? MAX(failover->hold, HOLD_WRITES) : failover->hold;
}

/* What Sentinel is told: it promotes the replica with the lowest, but never one with 0. */
int64_t failover_priority(const failover *failover);

/* The rest is for the other files of this folder. */

/* Becomes a replica of that node. */
void failover_follow(failover *failover, endpoint primary, bool may_seed_primary);

/* Becomes the leader of this term. */
void failover_lead(failover *failover, uint64_t term);

vote failover_own_vote(const failover *failover);

/* Whether an election keeps the node from dialling its primary. */
bool failover_is_in_election(const failover *failover);

/* Gives a receiver a new connection. */
void failover_dial(failover *failover, receiver *receiver, const endpoint *address);

/* Where the node at the other end of this connection can reach this one. */
endpoint failover_own_address(const failover *failover, const transport *transport);

static inline uint64_t failover_count_changes(const failover *failover) {
    const dataset *dataset = failover->stream->host.dataset;
    return dataset->operations->count_changes(dataset);
}
