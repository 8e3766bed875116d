/* The replication stream: all changes to the data, as frames of records, and the links that carry them to replicas and
 * files. An offset counts its bytes. A primary appends its own records. A replica appends the frames that it has
 * applied, so that it can have replicas itself, and can be promoted without making any node resync. */
#pragma once

#include "common/containers/list.h"
#include "common/metric.h"
#include "replication/backlog.h"
#include "replication/failover/vote_state.h"
#include "replication/history.h"
#include "replication/lag/freshness.h"
#include "replication/lag/replica_registry.h"
#include "replication/lag/timeline.h"
#include "replication/link.h"
#include "replication/read_link.h"
#include "replication/records_frame.h"
#include "replication/reports/sample_reports.h"
#include "replication/settings.h"

typedef enum file_content { SNAPSHOT_AND_RECORDS, RECORDS_ONLY } file_content;

struct sender;

/* Callbacks into failover, for the first messages on a link. Each returns NULL, or why the link is refused. They
 * may queue messages and turn the link around, but drop no sender. */
typedef struct vote_handler {
    void *context;
    const char *(*admit)(void *context, struct sender *sender, const Wire__Hello *hello);
    const char *(*hear_vote_request)(void *context, struct sender *sender, const Wire__VoteRequest *vote_request);
    const char *(*hear_leader_announcement)(void *context, struct sender *sender,
                                            const Wire__LeaderAnnouncement *leader_announcement);
    const char *(*hear_probe)(void *context, struct sender *sender, const Wire__Probe *probe);
} vote_handler;

typedef struct repl_stream {
    replication_host host;
    generator *generator;
    lineage lineage;
    backlog backlog; /* its end is the node's offset */
    timeline timeline;
    freshness freshness;
    histogram staleness_peaks_us; /* its staleness each time that news came from the primary */
    int64_t created_us;           /* on the local clock */
    bool is_current;              /* a leader that no other can have replaced; failover sets it */
    bool is_unvouched;            /* it may hold writes that its primary lacks, or keys that have died since */
    bool has_guessed_clock;       /* it was set by a file's age, so the next welcome may set it back */
    bool follows_redis;           /* this node, or one above it, follows a Redis or Valkey: its staleness is unknown */
    bool records_redis_commands;  /* it is that node, and so makes the records although it is a replica */
    bool is_recording;          /* a primary that has never had a replica writes records only while it has files open */
    int64_t records_until_ms;   /* or before this time on the local clock */
    int64_t keeps_all_until_ms; /* the backlog is not trimmed after a promotion, so that replicas can resume */
    int64_t recorded_ms;        /* when the stream last grew */
    int64_t turn_began_us;      /* on the local clock, as of repl_stream_receive */
    int64_t slice_us;           /* for each snapshot in this turn, as of repl_stream_send */
    batch unsealed;
    unsigned feature_level, data_level; /* this node's, and what its data needs: see feature_level.h */
    int64_t old_replica_warning_due_ms;
    vote_state vote_state;
    vote_handler vote_handler; /* it must be set before a link is read */

    list_node senders;  /* to replicas */
    list_node registry; /* of replica_record */
    list_node files;    /* senders too, which their files drive */
    /* These spare most turns their walks over those lists, which add up with hundreds of replicas. */
    bool may_have_candidates;    /* among the senders; vote_handler.c clears it */
    bool has_asked_for_reads;    /* some sender's `reads_wanted` may not be empty */
    bool may_owe_read_answers;   /* to some sender; read_index.c clears it */
    uint64_t least_sent_offset;  /* a lower bound, over the senders that replicate */
    int64_t registry_checked_ms; /* when replicas that left long ago were last forgotten */
    /* One more than the offset up to which the append-only log is on disk, or 0 if there is no log. The node sets it.
     */
    uint64_t logged_end;
    uint64_t restarts;      /* how often the data has been replaced */
    size_t lag_limit_bytes; /* the most that the backlog holds: a link further behind is dropped. The node sets it. */
    size_t queued_bytes;    /* in all senders' queues. They count against that limit too. */
    /* `client-output-buffer-limit replica`: a replica is dropped when the records still to be sent to it reach the hard
     * limit, or stay at the soft one for longer than its seconds. A limit of 0 is none. The node sets it. */
    struct {
        size_t hard_bytes, soft_bytes;
        int64_t soft_seconds;
    } replica_limit;
    /* On a replica: what its primary last asked for. It asks that of its own links even while it is cut off, since it
     * may be about to be promoted. */
    reads_wanted reads_wanted;
    sample_reports samples;

    batch chunk;                   /* for whichever sender is cutting one */
    buffer frames;                 /* for whatever is being sealed */
    bool has_new_acknowledgements; /* since the node last cleared this */

    uint64_t full_syncs, resumes, refused_resumes, reports_sent;
    read_counters reads;
} repl_stream;

extern const metric repl_stream_metrics[];

/* The generator outlives it. */
repl_stream *repl_stream_create(replication_host host, generator *generator);
void repl_stream_destroy(repl_stream *stream);

/* Whether this node makes the records, rather than passing on another's. */
static inline bool repl_stream_is_primary(const repl_stream *stream) {
    return !role_applies_records(*stream->host.role);
}

static inline uint64_t repl_stream_offset(const repl_stream *stream) { return stream->backlog.end; }

/* About where the stream will end once this turn's records are sealed. */
static inline uint64_t repl_stream_unsealed_offset(const repl_stream *stream) {
    return repl_stream_offset(stream) + batch_bytes(&stream->unsealed);
}

/* How long the node's current turn has taken so far. */
static inline int64_t repl_stream_turn_us(const repl_stream *stream) {
    return stream->host.clock->local_us - stream->turn_began_us;
}

static inline position repl_stream_position(const repl_stream *stream) {
    return stream->host.dataset->is_whole ? lineage_position(&stream->lineage, repl_stream_offset(stream))
                                          : (position){0};
}

static inline void repl_stream_set_term(repl_stream *stream, uint64_t term) {
    stream->lineage.histories[0].term = term;
}

/* The latest that it can be on the primary's clock. */
static inline int64_t repl_stream_now_us(const repl_stream *stream) {
    return repl_stream_is_primary(stream) ? stream->host.clock->now.us
                                          : freshness_now_us(&stream->freshness, stream->host.clock);
}

/* When the record that starts at this offset was written, or NEVER if there is none yet. */
int64_t repl_stream_written_us(const repl_stream *stream, uint64_t offset);

/* The time to stamp on what is sent now: until then, the primary wrote nothing beyond the sealed stream. On a primary
 * that may have been replaced, it stands still. */
int64_t repl_stream_vouch(repl_stream *stream);

/* On a replica: the primary has vouched for the data up to this time. */
void repl_stream_note_vouched(repl_stream *stream, int64_t vouched_us);

/* The age of the newest state that a replica vouches for; before any, the node's uptime. It is 0 on a primary. */
int64_t repl_stream_staleness_us(const repl_stream *stream);

/* How often this node and those below it need a heartbeat for their staleness bounds, or 0. */
uint32_t repl_stream_wanted_heartbeat_ms(const repl_stream *stream);

/* Changes make records from now on, for good. */
void repl_stream_start_recording(repl_stream *stream);

/* On a primary that has restarted: stops recording again unless a replica comes back within `repl-timeout`. */
void repl_stream_record_for_a_while(repl_stream *stream);

/* To be called just after the role has changed. Promoting begins a new history at the current offset. After demoting,
 * the stream grows only by repl_stream_forward; the last records must have been sealed before. */
void repl_stream_promote(repl_stream *stream);
void repl_stream_demote(repl_stream *stream);

/* Set those two fields. Links are dropped when the first changes, and learn of it as they resume. */
void repl_stream_set_follows_redis(repl_stream *stream, bool follows);
void repl_stream_record_redis_commands(repl_stream *stream, bool records);

/* On a primary: puts the records written since the last time into the stream. Not inside a group. */
void repl_stream_seal(repl_stream *stream);

/* On a primary: moves the offset on without changing the data. Not inside a group. */
void repl_stream_append_empty(repl_stream *stream);

/* On a replica: passes on a frame of records that has been applied. */
void repl_stream_forward(repl_stream *stream, const records_frame *frame);

/* On a replica that resumes: takes the primary's lineage, and returns whether its newest history is a new one. */
bool repl_stream_follow_lineage(repl_stream *stream, const lineage *lineage);

/* The data has been replaced: the stream starts over at this offset of that lineage. */
void repl_stream_restart(repl_stream *stream, const lineage *lineage, uint64_t offset);

/* Takes over a connection that has asked to replicate, with its bytes that are still to be written and to be read. */
void repl_stream_accept(repl_stream *stream, transport *transport, slice unsent, slice unread);

/* Takes over the link of a receiver whose primary has turned it around. */
void repl_stream_accept_recall(repl_stream *stream, frame_link *link);

/* Opens a link to a file, not inside a group. The caller calls sender_send. The stream closes the transport when it can
 * no longer go on with it, as when the data is replaced. */
struct sender *repl_stream_open_file(repl_stream *stream, transport *transport, file_content content);

/* Drops the links to replicas, but not those to files. Returns how many there were. */
size_t repl_stream_drop_links(repl_stream *stream, const char *reason);

/* Drops only the links that have ended, for a node that reads none yet. */
void repl_stream_drop_ended_links(repl_stream *stream);

/* Begins a turn, and handles what the replicas have sent. Their reports may change the data. */
void repl_stream_receive(repl_stream *stream);

/* Seals, and writes to every link. Returns when it next has something to do, on the local clock. */
int64_t repl_stream_send(repl_stream *stream);

/* Asks every replica to say at once how far it is. */
void repl_stream_ask_for_acknowledgements(repl_stream *stream);

/* The replicas that hold the data up to this offset. */
size_t repl_stream_count_acknowledged(const repl_stream *stream, uint64_t offset);

/* The replicas whose append-only logs are on disk up to this offset. */
size_t repl_stream_count_logged(const repl_stream *stream, uint64_t offset);

/* How much of the backlog is still to be sent on the link that is furthest behind. */
size_t repl_stream_longest_lag_bytes(const repl_stream *stream);

/* Whether a replica that has been heard from lately has yet to acknowledge more than this much. */
bool repl_stream_has_live_replica_behind(const repl_stream *stream, size_t bytes);

/* Whether a replica that is still reading has used more than this much of the lag at which it would be dropped. */
bool repl_stream_has_reader_past(const repl_stream *stream, size_t percent);

/* Whether `min-replicas-to-write` is in force, and the replicas that count for it. */
static inline bool repl_stream_requires_good_replicas(const repl_stream *stream) {
    return stream->host.options->min_replicas && stream->host.options->min_replicas_lag_seconds;
}

int64_t repl_stream_count_good_replicas(const repl_stream *stream);
