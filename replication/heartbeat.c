#include "replication/heartbeat.h"

enum { HEARTBEAT_MS = 100, SHORTEST_HEARTBEAT_MS = 2, FILE_HEARTBEAT_MS = 1000 };

static dataset *dataset_of(const sender *sender) { return sender->stream->host.dataset; }

/* The most by which the primary's clock was ahead of the time that the other end goes by: when its stamp came, or for a
 * file now. It is negative on a replica whose own clock is standing still, waiting for a primary's that is behind. */
static int64_t gap_to_primary_us(const sender *sender) {
    const cluster_clock *clock = sender->stream->host.clock;
    if (sender->is_file) return repl_stream_now_us(sender->stream) - clock->now.us;
    return repl_stream_now_us(sender->stream) - clock->local_us - sender->stamp_lead_us;
}

/* The reading points to `origin`. */
static Wire__Clock read_clock(const sender *sender, Wire__Origin *origin) {
    cluster_clock *clock = sender->stream->host.clock;
    clock_tick(clock);
    wire__origin__init(origin);
    origin->wall_us = clock_wall_us(clock);
    origin->boot_us = clock->local_us;
    origin->boot_id = clock->source.boot_id;
    origin->is_primary = repl_stream_is_primary(sender->stream) || sender->stream->is_unvouched;
    Wire__Clock reading = WIRE__CLOCK__INIT;
    reading.origin = origin;
    reading.now_us = clock->now.us;
    reading.unix_offset_ms = clock->now.unix_offset_ms;
    reading.vouched_us = repl_stream_vouch(sender->stream);
    int64_t gap_us = gap_to_primary_us(sender);
    reading.doubt_us = MAX(0, gap_us);
    reading.overshoot_us = MAX(0, -gap_us);
    reading.stamp_us = sender->stamp_us;
    reading.stamp_received_us = sender->stamp_received_us;
    return reading;
}

/* Returns how many of the counts are worth sending. */
static size_t count_keys(const dataset *dataset, uint64_t counts[static COUNTED_DATABASES]) {
    size_t used = 0;
    for (int i = 0; i < MIN(dataset->operations->size(dataset).databases, COUNTED_DATABASES); i++) {
        counts[i] = dataset->operations->count_keys(dataset, i);
        if (counts[i]) used = (size_t)i + 1;
    }
    return used;
}

void heartbeat_queue_welcome(sender *sender, bool full_sync) {
    const repl_stream *stream = sender->stream;
    Wire__History histories[LINEAGE_LIMIT], *lineage[LINEAGE_LIMIT];
    for (size_t i = 0; i < stream->lineage.count; i++) {
        histories[i] = lineage_describe(&stream->lineage, i, repl_stream_offset(stream));
        lineage[i] = &histories[i];
    }
    Wire__Origin origin;
    Wire__Clock clock = read_clock(sender, &origin);
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.full_sync = full_sync;
    welcome.n_lineage = stream->lineage.count;
    welcome.lineage = lineage;
    welcome.feature_level = stream->feature_level;
    welcome.data_level = stream->data_level;
    welcome.clock = &clock;
    welcome.data_bytes = dataset_of(sender)->operations->size(dataset_of(sender)).used_bytes;
    uint64_t key_counts[COUNTED_DATABASES];
    voter_set_message voter_set;
    if (!sender->is_file) welcome.voter_set = voter_set_describe(&stream->vote_state.voter_set, &voter_set);
    welcome.is_leader = repl_stream_is_primary(stream);
    welcome.follows_redis = stream->follows_redis;
    welcome.hash_secret = field_of_slice((slice){dataset_of(sender)->secret, DATASET_SECRET_BYTES});
    welcome.key_counts = key_counts;
    welcome.n_key_counts = full_sync ? count_keys(dataset_of(sender), key_counts) : 0;
    sender_queue(sender, (Wire__Down)DOWN(WELCOME, welcome, &welcome));
    sender->told_term = stream->lineage.histories[0].term;
}

/* A replica passes each of its primary's heartbeats on at once, and needs its own only when they fail to come. */
static int64_t heartbeat_period_ms(const sender *sender) {
    if (sender->is_file) return FILE_HEARTBEAT_MS;
    if (!repl_stream_is_primary(sender->stream)) return HEARTBEAT_MS + HEARTBEAT_MS / 2;
    uint32_t wanted_ms = sender->wanted_heartbeat_ms;
    return wanted_ms ? MIN(MAX(wanted_ms, SHORTEST_HEARTBEAT_MS), HEARTBEAT_MS) : HEARTBEAT_MS;
}

static bool is_one_of_many(const sender *link) {
    if (link->is_file || voter_set_includes(&link->stream->vote_state.voter_set, link->vote.id)) return false;
    size_t count = 0;
    list_each (each, &link->stream->senders, sender, node)
        if (!each->is_file && ++count > MANY_LINKS) return true;
    return false;
}

/* Only the primary's budget counts: a replica passes on what it was asked for. */
static uint64_t wanted_sample_threshold(repl_stream *stream) {
    if (!repl_stream_is_primary(stream)) return stream->samples.threshold;
    return sample_reports_wanted_threshold(&stream->samples, stream->host.options->reads_bytes_per_second,
                                           stream->host.clock->local_ms);
}

void heartbeat_queue(sender *sender) {
    Wire__Origin origin;
    Wire__Clock clock = read_clock(sender, &origin);
    Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
    heartbeat.clock = &clock;
    voter_set_message voter_set;
    if (!sender->is_file) heartbeat.voter_set = voter_set_describe(&sender->stream->vote_state.voter_set, &voter_set);
    heartbeat.term = sender->stream->lineage.histories[0].term;
    heartbeat.offset = repl_stream_offset(sender->stream);
    heartbeat.is_routine = !sender->is_file && !sender->wants_acknowledgement;
    heartbeat.is_one_of_many = sender->is_one_of_many = is_one_of_many(sender);
    heartbeat.awaits_seat = sender->awaits_seat;
    heartbeat.may_leave = sender->may_leave;
    heartbeat.maxmemory_bytes = dataset_of(sender)->operations->size(dataset_of(sender)).limit_bytes;
    heartbeat.reads_bytes_per_second = sender->reads_wanted.bytes_per_second;
    heartbeat.sample_threshold = sender->is_file ? 0 : wanted_sample_threshold(sender->stream);
    heartbeat.reads_with_repeats = sender->reads_wanted.with_repeats;
    heartbeat.reads_taken_bytes = sender->reads_confirmed_bytes = sender->reads_taken_bytes;
    sender_queue(sender, (Wire__Down)DOWN(HEARTBEAT, heartbeat, &heartbeat));
    sender->wants_acknowledgement = false;
    sender->unanswered_since_ms = MIN(sender->unanswered_since_ms, sender->stream->host.clock->local_ms);
    sender->told_offset = heartbeat.offset;
    sender->told_term = heartbeat.term;
    sender->told_unix_offset_ms = clock.unix_offset_ms;
    sender->told_ms = sender->stream->host.clock->local_ms;
    sender->was_told_early = false;
}

bool heartbeat_can_go_early(const sender *sender) {
    return !sender->is_file && sender->state == STREAMING &&
           heartbeat_due_ms(sender) <= sender->stream->host.clock->local_ms + heartbeat_period_ms(sender) / 4;
}

void heartbeat_queue_early(sender *sender) {
    bool is_early = sender->stream->host.clock->local_ms < heartbeat_due_ms(sender);
    heartbeat_queue(sender);
    sender->was_told_early = is_early;
}

/* A primary's heartbeats fall on multiples of their period, so that it wakes once for all of its replicas. After an
 * early one, the next multiple would be the very one that it has replaced. */
int64_t heartbeat_due_ms(const sender *sender) {
    int64_t period_ms = heartbeat_period_ms(sender), due_ms = sender->told_ms + period_ms;
    if (!sender->is_file && sender->wants_acknowledgement) return 0;
    bool is_aligned = repl_stream_is_primary(sender->stream) && !sender->was_told_early;
    if (!sender->is_file) return is_aligned ? due_ms - due_ms % period_ms : due_ms;
    if (sender->told_unix_offset_ms != sender->stream->host.clock->now.unix_offset_ms) return 0;
    /* The mark of a clean stop names the term, and counts only if the file does too. */
    if (sender->told_term != sender->stream->lineage.histories[0].term) return 0;
    return sender->told_offset == repl_stream_offset(sender->stream) ? NEVER : due_ms;
}
