/* The replication channel. The first byte picks the direction, and the rest is steps: a byte, and what it takes.
 *
 * Down, the input plays the primary of a replica, which has a replica of its own. Whatever the first accepts, the
 * second must accept too, and commands must work on it. Up, the input plays a replica, which must not be able to change
 * a live key or to disturb a real replica. */
#include "common/invariant.h"
#include "server/monitor/exposition.h"
#include "tests/fuzz/records.h"

enum { DOWNWARDS, UPWARDS, WITHOUT_COPYING };

typedef enum step {
    SEND_BYTES, /* a string, as it is */
    SEND_FRAME, /* a string, behind its length */
    WAIT,
    RECONNECT,
    /* The rest only go down. Each sends a message that is well-formed, whether or not it is due. */
    SEND_OK,
    SEND_FULL_WELCOME,
    SEND_RESUMING_WELCOME,
    SEND_RECORDS,
    SEND_CONTINUED_RECORDS,
    SEND_CHUNK,
    SEND_SYNC_DONE,
    SEND_READ_ANSWER, /* to a fresh read: a byte each for its node, the refusal and the safe offset */
    STEP_COUNT,
    UPWARD_STEP_COUNT = SEND_OK,
} step;

enum { STEP_LIMIT = 32, WAIT_MS = 110, MIDDLE = REPLICA(0), LAST = REPLICA(1) };

static Wire__Clock read_clock(const node *node) {
    Wire__Clock clock = WIRE__CLOCK__INIT;
    clock.now_us = clock.vouched_us = clock.stamp_received_us = node->clock.now.us;
    clock.stamp_us = node->clock.local_us;
    return clock;
}

/* A full sync is of a history that has not been seen before. */
static void append_welcome(buffer *bytes, const node *replica, bool is_full) {
    lineage lineage = replica->stream->lineage;
    if (is_full) history_make_id(lineage.histories[0].id, &(generator){(uint64_t)replica->clock.local_us});
    Wire__History newest = lineage_describe(&lineage, 0, repl_stream_offset(replica->stream));
    Wire__Clock clock = read_clock(replica);
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.full_sync = is_full;
    welcome.n_lineage = 1;
    welcome.lineage = &(Wire__History *){&newest};
    welcome.clock = &clock;
    append_down(bytes, (Wire__Down)DOWN(WELCOME, welcome, &welcome));
}

/* The times and the replicas that a peer reports are only stored until somebody looks at them. */
static void look_at_lag(node *node) {
    buffer text = {0};
    exposition_print(&node->info, &text);
    lag_page_write(&node->page, settings_port(node->settings, false), LAG_HISTORY_SECONDS, &text);
    buffer_free(&text);
}

static void append_read_answer(buffer *bytes, cluster *cluster, slice *input) {
    caller *reader = cluster_connect(cluster, take_byte(input) % 2 ? MIDDLE : LAST);
    caller_queue(reader, SLICE("LAPSE READS FRESH"));
    caller_queue(reader, SLICE("GET a"));
    nodes_rest(cluster);
    const node *replica = cluster_node(cluster, MIDDLE);
    Wire__ReadAnswer answer = WIRE__READ_ANSWER__INIT;
    answer.round = replica->read_index.begun;
    answer.refusal = take_byte(input);
    answer.safe_offset = (uint64_t)take_byte(input) - 1;
    append_down(bytes, (Wire__Down)DOWN(CONFIRM_ROUND, confirm_round, answer.round));
    append_down(bytes, (Wire__Down)DOWN(READ_ANSWER, read_answer, &answer));
}

static void step_down(cluster *cluster, step step, slice *input) {
    const node *replica = cluster_node(cluster, MIDDLE);
    Wire__SyncDone done = WIRE__SYNC_DONE__INIT;
    done.offset = replica->failover.receiver->load.offset;
    buffer bytes = {0};
    switch (step) {
    case SEND_BYTES: buffer_append(&bytes, take_string(input)); break;
    case SEND_FRAME: take_frame(input, &bytes); break;
    case RECONNECT: cluster_reset(cluster, PRIMARY, MIDDLE); /* falls through */
    case WAIT: cluster_advance_ms(cluster, WAIT_MS); break;
    case SEND_OK: buffer_append(&bytes, SLICE("+Lapse\r\n+OK\r\n")); break;
    case SEND_FULL_WELCOME:
    case SEND_RESUMING_WELCOME: append_welcome(&bytes, replica, step == SEND_FULL_WELCOME); break;
    case SEND_SYNC_DONE: append_down(&bytes, (Wire__Down)DOWN(SYNC_DONE, sync_done, &done)); break;
    case SEND_READ_ANSWER: append_read_answer(&bytes, cluster, input); break;
    case SEND_CHUNK: take_batch(input, AS_CHUNK, &bytes); break;
    default: take_batch(input, step == SEND_RECORDS ? AS_RECORDS : AS_CONTINUED_RECORDS, &bytes);
    }
    cluster_inject(cluster, PRIMARY, MIDDLE, buffer_slice(&bytes));
    buffer_free(&bytes);
    nodes_rest(cluster);
}

static void try_downwards(slice input) {
    cluster *cluster = nodes_start(1);
    nodes_fill(cluster, PRIMARY);
    cluster_boot(cluster, LAST, MIDDLE);
    cluster_settle(cluster);
    cluster->machines[PRIMARY].is_frozen = true;

    const repl_stream *stream = cluster_node(cluster, MIDDLE)->stream;
    for (int steps = 0; input.length && steps < STEP_LIMIT; steps++) {
        uint64_t resumes = stream->resumes;
        step_down(cluster, take_byte(&input) % STEP_COUNT, &input);
        /* The input can claim two states for one offset of a history. No node that resumes there can tell. */
        if (stream->resumes != resumes) cluster_boot(cluster, LAST, MIDDLE);
        nodes_expect_agreement(cluster, LAST, MIDDLE);
    }
    look_at_lag(cluster_node(cluster, MIDDLE));
    nodes_exercise(cluster, MIDDLE);
    cluster_advance_ms(cluster, WAIT_MS);
    nodes_expect_agreement(cluster, LAST, MIDDLE);
    nodes_stop(cluster);
}

static caller *open_link(cluster *cluster) {
    caller *link = cluster_connect(cluster, PRIMARY);
    caller_queue(link, SLICE("REPLICATE"));
    return link;
}

static cluster *start_primary(void) {
    cluster *cluster = nodes_start(1);
    nodes_fill(cluster, PRIMARY);
    ck_assert_str_eq(cluster_run(cluster, PRIMARY, "CONFIG SET active-expire off maxmemory-policy allkeys-lfu"), "OK");
    cluster_node(cluster, PRIMARY)->settings->process.http_port = 1; /* so that it keeps the lag page's history */
    return cluster;
}

static void try_upwards(slice input) {
    cluster *cluster = start_primary();
    cluster_run(cluster, PRIMARY, "PEXPIRE t 100000");
    uint64_t live_digest = cluster_digest(cluster, PRIMARY);
    cluster_run(cluster, PRIMARY, "SET dead x PX 1");
    cluster_advance_ms(cluster, 2);

    caller *link = open_link(cluster);
    for (int steps = 0; input.length && steps < STEP_LIMIT; steps++) {
        step step = take_byte(&input) % UPWARD_STEP_COUNT;
        if (step == RECONNECT)
            link = open_link(cluster);
        else if (step == WAIT)
            cluster_advance_ms(cluster, WAIT_MS);
        else if (step == SEND_FRAME)
            take_frame(&input, &link->output);
        else
            buffer_append(&link->output, take_string(&input));
        nodes_rest(cluster);
    }
    look_at_lag(cluster_node(cluster, PRIMARY));
    cluster_run(cluster, PRIMARY, "INFO replication\nROLE\nCLIENT LIST\nWAIT 1 1\nDEL dead");
    ck_assert_uint_eq(cluster_digest(cluster, PRIMARY), live_digest);
    cluster_expect_same_data(cluster);
    ck_assert_str_eq(cluster_receiver(cluster, REPLICA(0))->problem, "");
    nodes_stop(cluster);
}

/* Whatever frame_unpack_records takes, protobuf-c has to read the same way. */
static void try_without_copying(slice frame) {
    Wire__Batch *records = frame.length >= FRAME_HEADER_BYTES ? frame_unpack_records(frame) : NULL;
    if (!records) return;
    Wire__Down *message = frame_unpack(&wire__down__descriptor, frame);
    INVARIANT(message && message->message_case == WIRE__DOWN__MESSAGE_RECORDS);
    buffer expected = {0}, found = {0};
    frame_append(&expected, &message->records->base);
    frame_append(&found, &records->base);
    INVARIANT(slice_equals(buffer_slice(&expected), buffer_slice(&found)));
    buffer_free(&expected);
    buffer_free(&found);
    records->data = (ProtobufCBinaryData){0};
    frame_release(records);
    frame_release(message);
}

void fuzz_try(slice input) {
    switch (take_byte(&input) % 3) {
    case UPWARDS: try_upwards(input); break;
    case DOWNWARDS: try_downwards(input); break;
    default: try_without_copying(input); break;
    }
}

static void dictate_message(buffer *input, const ProtobufCMessage *message) {
    buffer frame = {0};
    frame_append(&frame, message);
    dictate_frame(input, SEND_FRAME, buffer_slice(&frame));
    buffer_free(&frame);
}

static void offer(buffer *input) {
    fuzz_offer_seed(buffer_slice(input));
    buffer_free(input);
}

static void offer_upward_seed(Wire__History *position) {
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.history = position;
    hello.host = "replica";
    hello.port = hello.databases = 16;
    Wire__Acknowledgement acknowledgement = WIRE__ACKNOWLEDGEMENT__INIT;
    acknowledgement.offset = acknowledgement.stamp_us = acknowledgement.synced = 1;
    acknowledgement.held_us = acknowledgement.heartbeat_ms = 10;
    Wire__ReplicaStatus below = WIRE__REPLICA_STATUS__INIT;
    below.name = "below:1";
    below.via = "between:1";
    below.lag_us = below.behind_bytes = below.resumes = below.full_syncs = below.state = below.sync_percent = 1;
    Wire__ReplicaList list = WIRE__REPLICA_LIST__INIT;
    list.n_replicas = 2;
    list.replicas = (Wire__ReplicaStatus *[]){&below, &below};
    acknowledgement.replicas = &list;
    Wire__ExpiredReport expired = WIRE__EXPIRED_REPORT__INIT;
    Wire__ReadsReport reads = WIRE__READS_REPORT__INIT;
    expired.n_databases = expired.n_keys = reads.n_databases = reads.n_lengths = 2;
    expired.databases = reads.databases = (uint32_t[]){0, 0};
    expired.keys = (ProtobufCBinaryData[]){field_of_slice(SLICE("t")), field_of_slice(SLICE("dead"))};
    reads.lengths = (uint32_t[]){1, 4};
    reads.keys = field_of_slice(SLICE("adead"));

    Wire__SampleReport samples = WIRE__SAMPLE_REPORT__INIT;
    samples.keys = &reads;
    samples.n_kinds = samples.n_counts = samples.n_traffic_bytes = samples.reads = 2;
    samples.kinds = samples.counts = (uint32_t[]){1, 2};
    samples.traffic_bytes = (uint64_t[]){0, 100};

    Wire__ReadRound round = WIRE__READ_ROUND__INIT;
    round.round = 1;

    const Wire__Up messages[] = {UP(HELLO, hello, &hello),
                                 UP(ACKNOWLEDGEMENT, acknowledgement, &acknowledgement),
                                 UP(READS, reads, &reads),
                                 UP(SAMPLES, samples, &samples),
                                 UP(EXPIRED, expired, &expired),
                                 UP(READ_REQUEST, read_request, &round),
                                 UP(CONFIRMATION, confirmation, &round)};
    buffer input = {0};
    buffer_append_byte(&input, UPWARDS);
    for (size_t i = 0; i < COUNT_OF(messages); i++) dictate_message(&input, &messages[i].base);
    buffer_append_byte(&input, WAIT);
    offer(&input);
}

static void offer_probe(const node *node) {
    probe_report report = {1, 2, {"replica", 1}, node->stream->vote_state.voter_set, .primary = {"primary", 2}};
    probe_message room;
    buffer input = {0};
    buffer_append_byte(&input, UPWARDS);
    dictate_message(&input, &((Wire__Up)UP(PROBE, probe, probe_report_describe(&report, &room))).base);
    offer(&input);
}

/* What a real primary sends to a new replica, for the fuzzer to change byte by byte. */
static void offer_real_stream(cluster *cluster) {
    caller *link = open_link(cluster);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.databases = 16;
    frame_append(&link->output, &((Wire__Up)UP(HELLO, hello, &hello)).base);
    nodes_rest(cluster);
    cluster_run(cluster, PRIMARY, "APPEND a x\nLPOP b\nZINCRBY d 1 x\nMOVE e 1\nSWAPDB 0 1");
    nodes_rest(cluster);

    buffer input = {0};
    buffer_print(&input, "%c%c%c", DOWNWARDS, RECONNECT, SEND_OK);
    slice rest = buffer_slice(&link->input);
    for (take_until(&rest, SLICE("\r\n")); rest.length;)
        dictate_frame(&input, SEND_FRAME, take_bytes(&rest, frame_bytes(rest)));
    offer(&input);
}

static void offer_downward_seed(const step *steps, size_t count) {
    buffer input = {0};
    buffer_append_byte(&input, DOWNWARDS);
    for (const step *each = steps; each < steps + count; each++) {
        buffer_append_byte(&input, (char)*each);
        if (*each >= SEND_RECORDS && *each <= SEND_CHUNK) dictate_sample(&input);
    }
    offer(&input);
}

#define OFFER_DOWNWARD_SEED(...) offer_downward_seed((step[]){__VA_ARGS__}, COUNT_OF(((step[]){__VA_ARGS__})))

static void offer_records_frame(void) {
    batch batch;
    batch_init(&batch, NULL);
    batch_append(&batch, &(record){RECORD_PUT, .key = SLICE("key"), .value = SLICE("value"), .number = NEVER});
    Wire__Batch records = batch_frame(&batch, 0);
    records.vouched_us = 1;
    buffer input = {0};
    buffer_append_byte(&input, WITHOUT_COPYING);
    frame_append(&input, &((Wire__Down)DOWN(RECORDS, records, &records)).base);
    offer(&input);
    batch_free(&batch);
}

void fuzz_prepare(void) {
    offer_records_frame();
    fuzz_offer_words(EXTREME_NUMBERS " -ERR +OK\r\n HYLL");
    OFFER_DOWNWARD_SEED(SEND_RECORDS);
    OFFER_DOWNWARD_SEED(SEND_RECORDS, SEND_READ_ANSWER);
    OFFER_DOWNWARD_SEED(RECONNECT, SEND_OK, SEND_RESUMING_WELCOME, SEND_CONTINUED_RECORDS, SEND_RECORDS);
    OFFER_DOWNWARD_SEED(RECONNECT, SEND_OK, SEND_FULL_WELCOME, SEND_CHUNK, SEND_RECORDS, SEND_SYNC_DONE, WAIT);

    cluster *cluster = start_primary();
    const repl_stream *stream = cluster_node(cluster, PRIMARY)->stream;
    Wire__History position = lineage_describe(&stream->lineage, 0, stream->backlog.start);
    offer_upward_seed(NULL);
    offer_upward_seed(&position);
    offer_probe(cluster_node(cluster, PRIMARY));
    offer_real_stream(cluster);
    nodes_stop(cluster);
}
