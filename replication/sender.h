/* One link down to a replica, or to a file.
 *
 * It sends the shared backlog from its own offset on, and in between frames of its own: the welcome and heartbeats
 * (heartbeat.h), and snapshot chunks (full_sync.h). Each of those is due at the offset where it was made. What comes
 * back up the link goes to upstream.h.
 *
 * A file sends nothing back: it needs no hello, and gets heartbeats only when they have news. */
#pragma once

#include "replication/stream.h"

/* Replicas send small frames: expired_reports.h and read_reports.h bound the reports. */
enum { UP_FRAME_LIMIT_BYTES = MIB };

typedef enum sender_state {
    AWAITING_HELLO,
    SENDING_SNAPSHOT,
    STREAMING,
    REFUSING, /* it closes once the reason is written */
} sender_state;

typedef struct sender {
    list_node node;
    repl_stream *stream;
    frame_link link;
    sender_state state;
    bool is_file;
    unsigned feature_level;
    endpoint replica;           /* where its clients reach it */
    replica_record *registered; /* once a replica has been welcomed */
    progress progress;          /* the replica registry's */
    snapshot *snapshot;
    /* Of the latest snapshot: where it began, and the bytes that it has cut. `added_bytes` is from follow_snapshot. */
    struct {
        uint64_t start_offset, cut_bytes, added_bytes;
    } scan;

    uint64_t sent_offset;
    uint64_t output_offset; /* where the link's own frames go in */
    list_node queue;        /* more of those, each with its offset. It is empty while the link has no output. */
    size_t queued_bytes;
    int64_t over_soft_limit_since_ms; /* or NEVER */
    uint64_t group_start;             /* of the group that is going into the backlog */
    /* The group with the most bytes still to send. They do not count as lag, so one huge script drops no link. */
    struct {
        uint64_t start, end;
    } excused;
    uint64_t acknowledged_offset;
    uint64_t logged_end; /* as in the Acknowledgement message */
    bool is_synced;      /* the replica has said that it holds the data */
    uint32_t wanted_heartbeat_ms;
    bool wants_acknowledgement; /* so a heartbeat goes at once */

    /* What the replica last said of its vote state (vote_state.h). */
    struct {
        uint64_t id, run, voted_term, term, revision;
        bool has_acknowledged, can_vote;
    } vote;
    uint64_t claiming_run;       /* another run that has come with that id */
    int64_t id_claimed_ms;       /* when that run first came, or 0 */
    bool awaits_seat, may_leave; /* as in the Heartbeat message */
    int64_t unanswered_since_ms; /* when the first heartbeat that it has yet to answer went, or NEVER */

    /* The other end may be a candidate that asks for this node's vote. It has either dialled this node, or has turned
     * this node's own link to it around (`is_recalled`). */
    bool is_candidate, is_recalled;
    uint64_t granted_term;
    uint64_t asked_term; /* of a vote request that is still to be answered, or 0 */
    bool is_granted;     /* that one */
    bool is_invited;     /* to take over */

    sender_reads reads;
    reads_wanted reads_wanted;
    uint64_t reads_taken_bytes, reads_confirmed_bytes;

    int64_t opened_ms, heard_ms;
    bool has_spoken; /* since the last FAILOVER began, which may be in the same millisecond as `heard_ms` */
    int64_t stamp_us, stamp_received_us; /* the replica's latest, which heartbeats echo to time the round trip */
    int64_t stamp_lead_us;               /* of the cluster clock over the local one, when it came */
    uint64_t told_offset;                /* by the last heartbeat */
    uint64_t told_term;                  /* by the last heartbeat or welcome */
    bool was_told_early;                 /* the last heartbeat went before it was due */
    bool is_one_of_many;                 /* as its last heartbeat said */
    int64_t told_ms, told_unix_offset_ms;
} sender;

/* For the stream, which puts them on its lists: see repl_stream_accept, repl_stream_accept_recall and
 * repl_stream_open_file. */
sender *sender_create(repl_stream *stream, transport *transport, slice unsent, slice unread);

sender *sender_create_for_recall(repl_stream *stream, frame_link *link);
sender *sender_create_for_file(repl_stream *stream, transport *transport, file_content content);

/* Tells a file of the stream's new lineage. A snapshot cannot change its lineage, so one that is being cut is dropped.
 */
void sender_change_lineage(sender *sender);

/* Closes the link, logs why, and frees the sender. Receiving and sending may do this too. */
void sender_drop(sender *sender, const char *reason);
void sender_drop_at_level(sender *sender, log_level level, const char *reason);

/* Logs why, and tells the other end if it can. The sender lives on until that is written. */
void sender_refuse(sender *sender, log_level level, const char *reason);

/* In place of a welcome: sends this message, and then closes the link. */
void sender_finish_with(sender *sender, Wire__Down message);

/* It is dropped when its link is next read. Unlike dropping, this is safe while another sender is being read. */
void sender_end(sender *sender, const char *reason);

/* Logs a line that names the replica, and goes on with both texts. */
void sender_log(const sender *sender, log_level level, const char *what, const char *detail);

/* Queues the welcome, and sends the stream from this offset on. With a full sync, that has to be the stream's. */
void sender_start_replicating(sender *sender, bool full_sync, uint64_t offset);

/* The message goes out at the current offset. Returns the size of its frame. */
size_t sender_queue(sender *sender, Wire__Down message);

/* In place of a welcome: tells the replica that the two ends swap parts. The caller has to move the link away. */
frame_link *sender_recall(sender *sender);

/* Takes in the frames that have come, and drops a link that has ended or gone silent. */
void sender_receive(sender *sender);

/* Writes what the link takes. Returns when it next has something to do, on the local clock. */
int64_t sender_send(sender *sender);

/* Sets the reads reports that this link is to send. If that is a change, the replica is told at once. */
void sender_ask_for_reads(sender *sender, reads_wanted wanted);

/* Shows newly sealed records to the link's snapshot and to its lag limit. sender_send does the sending. */
void sender_follow(sender *sender, const Wire__Batch *records);

/* Of a sender that is fed: its lag, which is the records and the queued frames that it has yet to write. */
static inline size_t sender_unsent_bytes(const sender *sender) {
    return repl_stream_unsealed_offset(sender->stream) - sender->sent_offset + sender->queued_bytes;
}

static inline bool sender_is_replicating(const sender *sender) {
    return sender->state == SENDING_SNAPSHOT || sender->state == STREAMING;
}

/* Whether the other is an earlier link of the same replica, and not of one that only shares its address. */
static inline bool sender_supersedes(const sender *newest, const sender *other) {
    return other != newest && other->registered == newest->registered && other->vote.id == newest->vote.id;
}
