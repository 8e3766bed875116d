/* The receiving end of a link: a replica's link up to its primary. handshake.h opens it, downstream.h handles each
 * message that comes down, and acknowledgement.h says how far it is. Its owner brings a new connection whenever it has
 * none. */
#pragma once

#include "replication/held_frames.h"
#include "replication/probe_report.h"
#include "replication/reports/expired_reports.h"
#include "replication/stream.h"

/* A frame is cut at a megabyte, but its last record may hold three strings of the largest size. */
#define DOWN_FRAME_LIMIT_BYTES (3 * STRING_LIMIT_BYTES + 2 * MIB)

typedef enum receiver_source {
    FROM_PRIMARY,
    FROM_VOTER, /* a candidate has such a receiver for each node that it asks for a vote, and so has a probe */
    FROM_FILE,  /* it has no link: its owner hands the frames to downstream_message */
} receiver_source;

typedef enum receiver_state {
    DISCONNECTED,
    UPGRADING, /* AUTH and REPLICATE are on their way */
    ELECTING,  /* a candidate's link, on which it hears only vote replies; or a probe */
    AWAITING_WELCOME,
    LOADING_SNAPSHOT,
    FOLLOWING,
} receiver_state;

typedef struct vote_reply {
    uint64_t term; /* that was asked for; 0 if there is no answer */
    bool is_granted, may_lack_acknowledged_writes;
    uint64_t voter, voted_term;
    position position;
    voter_set voter_set;
    int64_t clock_lead_us; /* the least by which its cluster clock is ahead of the local one; 0 if it does not know */
} vote_reply;

typedef struct receiver {
    repl_stream *stream; /* which has the host, and the node's history and offset */
    receiver_source source;
    frame_link link;
    receiver_state state;
    int port;            /* this node's own */
    int awaited_replies; /* to the commands that upgrade the link */
    bool may_be_redis;   /* the primary has yet to answer what it is */
    char problem[256];   /* why the last link ended */
    bool has_followed;   /* the data has come from a primary, and is not only what this node held as one */

    /* The primary has turned out to be a Redis or Valkey. Until the next REPLICAOF, server/source/follower.h drives the
     * link and the state, in place of receiver_receive and receiver_send. */
    bool is_redis;
    bool has_given_up;     /* on that server, since going on would make the data differ */
    uint64_t redis_offset; /* in that server's stream */

    uint64_t leader_offset; /* the leader's when it welcomed this node; UINT64_MAX if that was a replica */
    unsigned primary_level; /* its feature level */
    bool has_settled;       /* it has caught up on this link, and is waiting for no seat */
    bool may_leave;         /* as the latest heartbeat said */

    bool is_one_of_many; /* as the latest heartbeat said */

    bool is_invited; /* to take over; the node clears it */

    vote_reply vote_reply;     /* the latest on this link */
    probe_report probe_answer; /* its id is 0 if there is none */

    uint64_t most_keys;      /* that the file can hold, whatever it claims */
    saved_clock saved_clock; /* the latest in the file */

    /* What a full sync has brought so far. It becomes the stream's when the snapshot is whole. */
    struct {
        lineage lineage;
        uint64_t offset;
        unsigned data_level;
        bool follows_redis;
        clock_reading clock; /* the old data keeps its own clock for as long as it is served */
        freshness freshness;
        size_t expected_keys[COUNTED_DATABASES];
        int unsized_databases; /* this many of those have yet to get their tables */
    } load;
    held_frames group;

    expired_reports expired_reports;
    read_reports read_reports;
    receiver_reads reads;
    bool is_behind; /* more frames than the last slice took are most likely waiting */
    int64_t slice_ended_us;
    bool owes_acknowledgement;
    /* What the last acknowledgement said of the vote state. */
    struct {
        uint64_t term, revision;
        bool can_vote;
    } told;
    uint64_t acknowledged_logged_end;
    uint64_t acknowledged_offset;
    int64_t applied_us; /* when it first went past that offset */
    int64_t registry_due_ms;
    bool has_warned_of_limit;
    int64_t heard_ms, acknowledged_ms, reported_ms, reports_forgotten_ms;
    int64_t down_since_ms; /* NEVER if the link has not been up yet */
} receiver;

receiver *receiver_create(repl_stream *stream, receiver_source source);
void receiver_destroy(receiver *receiver);

void receiver_disconnect(receiver *receiver, const char *reason);

/* For a candidate: takes over the link of a sender that has recalled its replica. */
void receiver_turn_around(receiver *receiver, frame_link *link);

/* For a candidate that has caught up: from now on the receiver ignores the stream, and takes only vote replies. */
void receiver_stop_listening(receiver *receiver);

void receiver_queue(receiver *receiver, Wire__Up message);

/* The offset that it has applied, also while a snapshot is loading. */
static inline uint64_t receiver_offset(const receiver *receiver) {
    return receiver->state == FOLLOWING ? repl_stream_offset(receiver->stream) : receiver->load.offset;
}

/* How long the link may be worked on in this turn: a millisecond, or while it is behind as long as the rest of the turn
 * took, so that no load of reads starves it. */
int64_t receiver_begin_slice_us(receiver *receiver);
void receiver_end_slice(receiver *receiver, bool is_behind);

/* Drops the link if the other end has been silent for too long. */
void receiver_check_silence(receiver *receiver);

/* Takes in frames for one such slice. Not inside a group. */
void receiver_receive(receiver *receiver);

/* Returns when it next has something to do, on the local clock. */
int64_t receiver_send(receiver *receiver);
