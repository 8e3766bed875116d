#include "replication/downstream.h"

#include "replication/acknowledgement.h"
#include "replication/feature_level.h"
#include "replication/read_index.h"

#define GROUP_LIMIT_BYTES (8 * GIB)

/* Some thousands of years: sums of such times do not overflow. */
#define TIME_LIMIT_US (INT64_C(1) << 58)

enum { SMALLEST_ENTRY_BYTES = 16 };

static const char misplaced[] = "a message is out of order";

static dataset *dataset_of(const receiver *receiver) { return receiver->stream->host.dataset; }

static bool is_time(int64_t us) { return us >= 0 && us < TIME_LIMIT_US; }

static bool read_saved_clock(receiver *receiver, const Wire__Clock *message, clock_reading *reading) {
    const Wire__Origin *origin = message->origin;
    if (!origin || !is_time(origin->wall_us) || !is_time(origin->boot_us)) return false;
    receiver->saved_clock = (saved_clock){message->now_us, message->unix_offset_ms, origin->wall_us,
                                          origin->boot_us, origin->boot_id,         origin->is_primary};
    *reading = clock_reading_since(receiver->stream->host.clock, &receiver->saved_clock);
    return true;
}

/* The primary's clock was read before now, and the stamp was sent before it was received. Time spent in queues only
 * widens these bounds, so the quickest round trips are the ones that steer the clock. */
static bool read_clock(receiver *receiver, const Wire__Clock *message, clock_reading *reading) {
    if (!message || !is_time(message->now_us) || !is_time(message->stamp_us) || !is_time(message->stamp_received_us) ||
        !is_time(message->vouched_us) || !is_time(message->doubt_us) || !is_time(message->overshoot_us) ||
        message->unix_offset_ms < -TIME_LIMIT_US / 1000 || message->unix_offset_ms > TIME_LIMIT_US / 1000)
        return false;
    if (receiver->source == FROM_FILE) return read_saved_clock(receiver, message, reading);
    *reading = (clock_reading){
        .least_lead_us = message->now_us - receiver->stream->host.clock->local_us,
        .most_lead_us = message->stamp_received_us - message->stamp_us,
        .unix_offset_ms = message->unix_offset_ms,
    };
    return true;
}

/* A reading bounds the sender's clock, which on a replica is not quite the primary's. This bounds the primary's. */
static int64_t most_lead_of_primary_us(clock_reading reading, const Wire__Clock *message) {
    return reading.most_lead_us + message->doubt_us - message->overshoot_us;
}

static void start_following(receiver *receiver, const char *how) {
    receiver->state = FOLLOWING;
    receiver->has_followed = receiver->owes_acknowledgement = true;
    receiver->problem[0] = '\0';
    receiver->stream->has_guessed_clock = receiver->source == FROM_FILE;
    if (receiver->source != FROM_PRIMARY) return;
    vote_state_set_may_seed(&receiver->stream->vote_state, true);
    log_write(receiver->stream->host.logger, LOG_NOTICE, "Following the primary from offset %" PRIu64 ", %s",
              repl_stream_offset(receiver->stream), how);
}

/* Returns NULL, or what is wrong. */
static const char *take_voter_set(const receiver *receiver, const Wire__VoterSet *message) {
    vote_state *state = &receiver->stream->vote_state;
    voter_set voter_set;
    if (!voter_set_read(&voter_set, message)) return "its voter set is malformed";
    if (voter_sets_are_strangers(&voter_set, &state->voter_set)) return ANOTHER_GROUP;
    if (receiver->source == FROM_PRIMARY) vote_state_learn_from_primary(state, &voter_set);
    return NULL;
}

/* A node that names no group, as release 0.1.0 does, has to have a voter or a history in common with this one. */
static bool is_from_stranger(const receiver *receiver, const Wire__Welcome *welcome) {
    const repl_stream *stream = receiver->stream;
    const voter_set *own = &stream->vote_state.voter_set;
    voter_set other;
    if (receiver->source != FROM_PRIMARY || !own->group || !own->count || !repl_stream_offset(stream)) return false;
    return voter_set_read(&other, welcome->voter_set) && !voter_sets_share_group(own, &other) &&
           !lineages_overlap(&stream->lineage, &receiver->load.lineage);
}

static void expect_keys(receiver *receiver, const Wire__Welcome *welcome) {
    size_t databases = (size_t)dataset_of(receiver)->operations->size(dataset_of(receiver)).databases;
    uint64_t keys_left =
        receiver->source == FROM_FILE ? receiver->most_keys : welcome->data_bytes / SMALLEST_ENTRY_BYTES;
    receiver->load.unsized_databases = (int)MIN(welcome->n_key_counts, MIN(databases, COUNTED_DATABASES));
    for (int i = 0; i < receiver->load.unsized_databases; i++) {
        receiver->load.expected_keys[i] = MIN(welcome->key_counts[i], keys_left);
        keys_left -= receiver->load.expected_keys[i];
    }
}

bool downstream_size_tables(receiver *receiver) {
    if (receiver->state != LOADING_SNAPSHOT || !receiver->load.unsized_databases) return false;
    int database = receiver->load.unsized_databases - 1;
    if (!dataset_of(receiver)->operations->reserve(dataset_of(receiver), database,
                                                   receiver->load.expected_keys[database]))
        receiver->load.unsized_databases--;
    return true;
}

static const char *take_welcome(receiver *receiver, const Wire__Welcome *welcome) {
    repl_stream *stream = receiver->stream;
    dataset *dataset = dataset_of(receiver);
    lineage *lineage = &receiver->load.lineage;
    if (welcome->data_level > stream->feature_level) return TOO_NEW;
    if (!lineage_read(lineage, welcome->lineage, welcome->n_lineage) ||
        (welcome->hash_secret.len && welcome->hash_secret.len != sizeof dataset->secret) ||
        !read_clock(receiver, welcome->clock, &receiver->load.clock))
        return "its welcome is malformed";
    const char *problem =
        is_from_stranger(receiver, welcome) ? ANOTHER_GROUP : take_voter_set(receiver, welcome->voter_set);
    if (problem) return problem;
    if (receiver->source == FROM_PRIMARY) vote_state_note_welcome(&stream->vote_state, welcome->is_leader);
    receiver->primary_level = welcome->feature_level;
    if (welcome->hash_secret.len) slice_copy(dataset->secret, slice_of_field(welcome->hash_secret));
    if (welcome->follows_redis || !welcome->full_sync) repl_stream_set_follows_redis(stream, welcome->follows_redis);
    receiver->load.follows_redis = welcome->follows_redis;
    receiver->leader_offset =
        welcome->is_leader && receiver->source != FROM_VOTER ? lineage->histories[0].end : UINT64_MAX;
    expired_reports_forget(&receiver->expired_reports);
    int64_t most_lead_us = most_lead_of_primary_us(receiver->load.clock, welcome->clock);

    if (welcome->full_sync) {
        receiver->load.freshness.vouched_us = welcome->clock->vouched_us;
        freshness_set_lead(&receiver->load.freshness, stream->host.clock, most_lead_us);
        if (receiver->source != FROM_FILE)
            log_write(stream->host.logger, LOG_NOTICE, "Starting a full sync of %" PRIu64 " bytes",
                      welcome->data_bytes);
        receiver->state = LOADING_SNAPSHOT;
        receiver->load.data_level = welcome->data_level;
        receiver->load.offset = lineage->histories[0].end;
        dataset->operations->begin_load(dataset, welcome->data_bytes);
        expect_keys(receiver, welcome);
        if (!dataset->is_whole || !receiver->has_followed) clock_adopt(stream->host.clock, receiver->load.clock);
        return NULL;
    }
    Wire__History position = lineage_describe(&stream->lineage, 0, repl_stream_offset(stream));
    if (!dataset->is_whole || !lineage_holds(lineage, lineage->histories[0].end, &position))
        return "it resumes a history that this node does not have";
    if (repl_stream_follow_lineage(stream, lineage)) freshness_change_primary(&stream->freshness, most_lead_us);
    freshness_set_lead(&stream->freshness, stream->host.clock, most_lead_us);
    if (stream->has_guessed_clock)
        clock_adopt(stream->host.clock, receiver->load.clock);
    else
        clock_steer(stream->host.clock, receiver->load.clock);
    start_following(receiver, "out of its backlog");
    return NULL;
}

/* A log goes on behind a welcome each time that it is opened. A group that was open then will never be finished. */
static const char *take_file_welcome(receiver *receiver, const Wire__Welcome *welcome) {
    if (receiver->state != (welcome->full_sync ? AWAITING_WELCOME : FOLLOWING)) return misplaced;
    held_frames_clear(&receiver->group);
    return take_welcome(receiver, welcome);
}

static void compare_limits(receiver *receiver, size_t primary_bytes) {
    size_t own_bytes = dataset_of(receiver)->operations->size(dataset_of(receiver)).limit_bytes;
    bool is_short = own_bytes && (!primary_bytes || own_bytes < primary_bytes);
    if (is_short && !receiver->has_warned_of_limit)
        log_write(receiver->stream->host.logger, LOG_WARNING,
                  "maxmemory is lower here than on the primary. A replica never evicts, so it may exceed its own");
    receiver->has_warned_of_limit = is_short;
}

static void note_vouched(receiver *receiver, int64_t vouched_us) {
    if (receiver->state == FOLLOWING)
        repl_stream_note_vouched(receiver->stream, vouched_us);
    else
        receiver->load.freshness.vouched_us = MAX(receiver->load.freshness.vouched_us, vouched_us);
}

static const char *take_heartbeat(receiver *receiver, const Wire__Heartbeat *heartbeat) {
    clock_reading reading;
    if (!read_clock(receiver, heartbeat->clock, &reading)) return "a heartbeat is malformed";
    const char *problem = take_voter_set(receiver, heartbeat->voter_set);
    if (problem) return problem;
    receiver->is_one_of_many = heartbeat->is_one_of_many;
    receiver->has_settled = receiver->state == FOLLOWING && !heartbeat->awaits_seat;
    receiver->may_leave = heartbeat->may_leave;
    receiver->load.lineage.histories[0].term = heartbeat->term;
    if (receiver->state == FOLLOWING) repl_stream_set_term(receiver->stream, heartbeat->term);
    freshness *freshness = receiver->state == FOLLOWING ? &receiver->stream->freshness : &receiver->load.freshness;
    int64_t least_lead_us = reading.least_lead_us - heartbeat->clock->overshoot_us;
    int64_t most_lead_us = most_lead_of_primary_us(reading, heartbeat->clock);
    if (receiver->source == FROM_FILE)
        freshness_set_lead(freshness, receiver->stream->host.clock, most_lead_us);
    else
        freshness_refine_lead(freshness, receiver->stream->host.clock, least_lead_us, most_lead_us);
    bool is_news = heartbeat->clock->vouched_us > freshness->vouched_us;
    note_vouched(receiver, heartbeat->clock->vouched_us);
    if (receiver->source == FROM_FILE) {
        receiver->load.clock = reading;
        clock_adopt(receiver->stream->host.clock, reading);
        return NULL;
    }
    if (receiver->state == FOLLOWING) {
        clock_steer(receiver->stream->host.clock, reading);
        /* Nodes that follow each other in a ring would pass any other heartbeat round for ever. */
        if (is_news) repl_stream_ask_for_acknowledgements(receiver->stream);
    } else {
        reading.least_lead_us = MAX(reading.least_lead_us, receiver->load.clock.least_lead_us);
        receiver->load.clock = reading;
    }
    compare_limits(receiver, heartbeat->maxmemory_bytes);
    receiver->stream->reads_wanted = (reads_wanted){heartbeat->reads_bytes_per_second, heartbeat->reads_with_repeats};
    receiver->stream->samples.threshold = heartbeat->sample_threshold;
    if (!heartbeat->sample_threshold) sample_reports_stop(&receiver->stream->samples);
    read_reports_steer(&receiver->read_reports, receiver->stream->reads_wanted, heartbeat->reads_taken_bytes);
    receiver->owes_acknowledgement |= !heartbeat->is_routine || !acknowledgement_can_wait(receiver);
    return NULL;
}

static const char *take_sync_done(receiver *receiver, const Wire__SyncDone *done) {
    if (done->offset != receiver->load.offset) return "its snapshot ends at another offset than its records";
    if (dataset_of(receiver)->is_mid_change) return "its snapshot holds an empty collection";
    if (!dataset_of(receiver)->is_whole) vote_state_note_data_lost(&receiver->stream->vote_state);
    /* First, as the data sets its usage clock by this one. */
    clock_adopt(receiver->stream->host.clock, receiver->load.clock);
    dataset_of(receiver)->operations->end_load(dataset_of(receiver), true);
    repl_stream_restart(receiver->stream, &receiver->load.lineage, done->offset);
    receiver->stream->freshness = receiver->load.freshness;
    receiver->stream->data_level = receiver->load.data_level;
    repl_stream_set_follows_redis(receiver->stream, receiver->load.follows_redis);
    start_following(receiver, "after a full sync");
    return NULL;
}

static int database_count(const receiver *receiver) {
    return dataset_of(receiver)->operations->size(dataset_of(receiver)).databases;
}

/* Nobody reads data that is still loading, so groups need not be kept together. */
static const char *load(receiver *receiver, batch_reader records) {
    dataset *dataset = dataset_of(receiver);
    bool fits = dataset->operations->apply(dataset, records);
    dataset->operations->commit(dataset);
    return fits ? NULL : "a record does not fit the snapshot";
}

static const char *take_chunk(receiver *receiver, const Wire__Batch *chunk) {
    const char *problem = batch_check(chunk, database_count(receiver));
    return problem ? problem : load(receiver, batch_read_message(chunk));
}

static void apply(void *context, const records_frame *frame) {
    receiver *receiver = context;
    dataset *dataset = dataset_of(receiver);
    dataset->is_whole = dataset->is_whole && dataset->operations->apply(dataset, records_frame_read(frame)) &&
                        (frame->records->continued || !dataset->is_mid_change);
    feature_level_raise_data(receiver->stream, frame->records->data_level);
    if (dataset->is_whole) repl_stream_forward(receiver->stream, frame);
}

/* The records have been checked. */
static const char *take_checked_records(receiver *receiver, records_frame *frame) {
    int64_t vouched_us = frame->records->vouched_us;
    if (!is_time(vouched_us)) return "a batch has a time that is out of range";
    if (frame->records->data_level > receiver->stream->feature_level) return TOO_NEW;
    if (receiver->state == LOADING_SNAPSHOT) {
        receiver->load.data_level = MAX(receiver->load.data_level, frame->records->data_level);
        receiver->load.offset += records_frame_bytes(frame);
        note_vouched(receiver, vouched_us);
        return load(receiver, records_frame_read(frame));
    }
    if (frame->records->continued) {
        if (receiver->group.bytes + records_frame_bytes(frame) > GROUP_LIMIT_BYTES)
            return "a group of records is over 8 GB";
        held_frames_add(&receiver->group, frame);
        return NULL;
    }
    held_frames_apply(&receiver->group, apply, receiver);
    apply(receiver, frame);
    dataset_of(receiver)->operations->commit(dataset_of(receiver));
    note_vouched(receiver, vouched_us);
    if (dataset_of(receiver)->is_whole) return NULL;
    return receiver->source == FROM_FILE ? "a record does not fit the data"
                                         : "a record does not fit the data, which will be synced anew";
}

static const char *take_records(receiver *receiver, Wire__Batch *records, slice frame) {
    const char *problem = batch_check(records, database_count(receiver));
    return problem ? problem : take_checked_records(receiver, &(records_frame){records, frame});
}

static const char *take_vote_reply(receiver *receiver, const Wire__VoteReply *message) {
    vote_reply read = {message->term,  message->is_granted, message->may_lack_acknowledged_writes,
                       message->voter, message->voted_term, {message->last_term, message->offset}};
    if (read.voted_term > TERM_LIMIT || !voter_set_read(&read.voter_set, message->voter_set) ||
        !is_time(message->now_us))
        return "a vote reply is malformed";
    if (message->now_us) read.clock_lead_us = message->now_us - receiver->stream->host.clock->local_us;
    receiver->vote_reply = read;
    return NULL;
}

static const char *take_probe(receiver *receiver, const Wire__Probe *message) {
    if (receiver->source != FROM_VOTER) return misplaced;
    probe_report answer;
    if (!probe_report_read(&answer, message, receiver->link.transport->peer.host)) return "a probe is malformed";
    receiver->probe_answer = answer;
    return "it has answered the probe";
}

static const char *take_new_id(receiver *receiver) {
    if (receiver->state != AWAITING_WELCOME || receiver->source != FROM_PRIMARY) return misplaced;
    vote_state_take_new_id(&receiver->stream->vote_state, receiver->stream->generator);
    return "another running node has this node's id, as after copying a directory. This one joins with a new id";
}

static const char *take_recall(receiver *receiver) {
    if (receiver->state != AWAITING_WELCOME || receiver->source != FROM_PRIMARY) return misplaced;
    repl_stream_accept_recall(receiver->stream, &receiver->link);
    return "it is recovering, and has asked what this node holds";
}

static const char *take_invitation(receiver *receiver) {
    if (receiver->state != FOLLOWING || receiver->source != FROM_PRIMARY) return misplaced;
    receiver->is_invited = true;
    return NULL;
}

static const char *take_read_message(receiver *receiver, const Wire__Down *message) {
    if (receiver->state != FOLLOWING || receiver->source != FROM_PRIMARY) return misplaced;
    if (message->message_case == WIRE__DOWN__MESSAGE_READ_ANSWER)
        return read_index_take_answer(receiver, message->read_answer);
    receiver->reads.owed_confirmation = message->confirm_round;
    return NULL;
}

const char *downstream_message(receiver *receiver, const Wire__Down *message, slice frame) {
    if (message->message_case == WIRE__DOWN__MESSAGE_VOTE_REPLY)
        return receiver->source == FROM_VOTER ? take_vote_reply(receiver, message->vote_reply) : misplaced;
    if (message->message_case == WIRE__DOWN__MESSAGE_PROBE) return take_probe(receiver, message->probe);
    if (receiver->state == ELECTING && message->message_case != WIRE__DOWN__MESSAGE_REFUSAL) return NULL;
    bool is_welcomed = receiver->state != AWAITING_WELCOME, is_loading = receiver->state == LOADING_SNAPSHOT;
    switch (message->message_case) {
    case WIRE__DOWN__MESSAGE_REFUSAL: return message->refusal;
    case WIRE__DOWN__MESSAGE_RECALL: return take_recall(receiver);
    case WIRE__DOWN__MESSAGE_ID_IS_TAKEN: return take_new_id(receiver);
    case WIRE__DOWN__MESSAGE_INVITATION: return take_invitation(receiver);
    case WIRE__DOWN__MESSAGE_WELCOME:
        if (receiver->source == FROM_FILE) return take_file_welcome(receiver, message->welcome);
        return is_welcomed ? misplaced : take_welcome(receiver, message->welcome);
    case WIRE__DOWN__MESSAGE_HEARTBEAT: return is_welcomed ? take_heartbeat(receiver, message->heartbeat) : misplaced;
    case WIRE__DOWN__MESSAGE_RECORDS: return is_welcomed ? take_records(receiver, message->records, frame) : misplaced;
    case WIRE__DOWN__MESSAGE_CHUNK: return is_loading ? take_chunk(receiver, message->chunk) : misplaced;
    case WIRE__DOWN__MESSAGE_SYNC_DONE: return is_loading ? take_sync_done(receiver, message->sync_done) : misplaced;
    case WIRE__DOWN__MESSAGE_READ_ANSWER:
    case WIRE__DOWN__MESSAGE_CONFIRM_ROUND: return take_read_message(receiver, message);
    default: return receiver->source == FROM_FILE ? TOO_NEW : NULL;
    }
}

bool downstream_large_frame(receiver *receiver, blob *frame, const char **problem) {
    records_frame split;
    if (receiver->state != FOLLOWING && receiver->state != LOADING_SNAPSHOT) return false;
    if (!records_frame_split(&split, frame, receiver->link.input.meter, database_count(receiver))) return false;
    *problem = take_checked_records(receiver, &split);
    records_frame_free(&split);
    return true;
}
