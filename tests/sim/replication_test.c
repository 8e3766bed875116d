#include "server/store/change.h"
#include "tests/sim/cluster.h"

/* About 6 MB a second. */
static const route slow = {.delay_us = 5000, .capacity_bytes = 32 * KIB};

static const repl_stream *stream_of(const cluster *c, int node) { return cluster_node(c, node)->stream; }

static bool is_in(const cluster *c, int node, receiver_state state) {
    return cluster_receiver(c, node) && cluster_receiver(c, node)->state == state;
}

START_TEST(a_new_replica_answers_loading_until_it_has_everything) {
    cluster *c = cluster_start();
    cluster_fill(c, PRIMARY, "key", 1000, "#1000");
    *cluster_route(c, PRIMARY, REPLICA(0)) = slow;
    cluster_boot(c, REPLICA(0), PRIMARY);

    int refusals = 0;
    for (; starts_with(cluster_run(c, REPLICA(0), "EXISTS key:7"), "-LOADING") && refusals < 1000; refusals++)
        cluster_advance_ms(c, 5);
    ck_assert_int_gt(refusals, 10);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "DBSIZE"), "1000");
    cluster_stop(c);
}
END_TEST

START_TEST(a_sync_under_heavy_writes_finishes_once) {
    cluster *c = cluster_start(.flags = "--repl-backlog-size 16kb");
    cluster_fill(c, PRIMARY, "key", 4000, "#1000");
    *cluster_route(c, PRIMARY, REPLICA(0)) = slow;
    cluster_boot(c, REPLICA(0), PRIMARY);

    for (int i = 0; !is_in(c, REPLICA(0), FOLLOWING); i++) {
        EXPECT(i < 4000 && cluster_node(c, PRIMARY)->account.links.bytes < MIB);
        cluster_run(c, PRIMARY, "SET key:%d #3000", i);
        cluster_advance_ms(c, 1);
    }
    ck_assert_uint_gt(repl_stream_offset(stream_of(c, PRIMARY)), MIB);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(stream_of(c, PRIMARY)->full_syncs, 1);
    cluster_stop(c);
}
END_TEST

/* The replica is told to follow another primary, and each of the two holds 19 MB. */
static void expect_reply_during_resync(const char *flags, const char *expected) {
    cluster *c = cluster_start(.replicas = 1, .flags = flags);
    int other = REPLICA(1);
    cluster_boot(c, other, NOBODY);
    cluster_fill(c, PRIMARY, "old", 2700, "#7000");
    cluster_fill(c, other, "new", 2700, "#7000");
    cluster_settle(c);

    *cluster_route(c, other, REPLICA(0)) = slow;
    cluster_follow(c, REPLICA(0), other);
    CLUSTER_AWAIT(c, is_in(c, REPLICA(0), LOADING_SNAPSHOT));
    cluster_advance_ms(c, 200);
    ck_assert(starts_with(cluster_run(c, REPLICA(0), "EXISTS old:1 old:2 new:1"), expected));
    const memory_account *account = &cluster_node(c, REPLICA(0))->account;
    for (; is_in(c, REPLICA(0), LOADING_SNAPSHOT); cluster_step(c))
        EXPECT(account->data.bytes <= 20 * MIB && account->links.bytes <= account->allowance_bytes);
    cluster_expect_same_data(c);
    ck_assert_uint_lt(account->links.bytes, MIB);
    cluster_stop(c);
}

START_TEST(old_data_is_served_during_a_resync_only_if_both_fit) {
    expect_reply_during_resync("--maxmemory 20mb --buffer-allowance 24mb", "2");
    expect_reply_during_resync("--maxmemory 20mb --buffer-allowance 16mb", "-LOADING");
}
END_TEST

START_TEST(a_group_of_many_frames_is_applied_whole) {
    static const char *const groups[] = {
        "MULTI\nSET a #1100000\nSET b #1100000\nSET c #1100000\nEXEC",
        "EVAL \"for i = 1, 3 do redis.call('SET', i, ARGV[1]) end\" 0 #1100000",
    };
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        cluster *c = cluster_start(.replicas = 1);
        *cluster_route(c, PRIMARY, REPLICA(0)) = slow;
        cluster_run(c, PRIMARY, "%s", groups[i]);
        CLUSTER_AWAIT(c, cluster_receiver(c, REPLICA(0))->group.bytes > 2 * MIB);
        ck_assert_str_eq(cluster_run(c, REPLICA(0), "DBSIZE"), "0");

        cluster_reset(c, PRIMARY, REPLICA(0));
        CLUSTER_AWAIT(c, cluster_keys_held(c, REPLICA(0)));
        ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), 3);
        cluster_stop(c);
    }
}
END_TEST

START_TEST(a_broken_link_resumes_as_long_as_the_backlog_reaches) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--repl-backlog-size 1mb");
    for (int round = 0; round < 2; round++) {
        cluster_cut(c, PRIMARY, REPLICA(0));
        cluster_reset(c, PRIMARY, REPLICA(0));
        cluster_fill(c, PRIMARY, "key", round ? 2000 : 500, "#1000");
        cluster_heal(c);
        cluster_expect_same_data(c);
        ck_assert_uint_eq(stream_of(c, PRIMARY)->resumes, 1);
        ck_assert_uint_eq(stream_of(c, PRIMARY)->full_syncs, 1 + round);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(after_a_promotion_only_a_node_that_went_further_syncs_anew) {
    cluster *c = cluster_start(.replicas = 2);
    cluster_run(c, PRIMARY, "SET shared value");
    cluster_settle(c);
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_run(c, REPLICA(0), "SET later #100");
    cluster_follow(c, REPLICA(1), REPLICA(0));
    cluster_run(c, PRIMARY, "SET lost value");
    cluster_follow(c, PRIMARY, REPLICA(0));

    cluster_expect_same_data(c);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "EXISTS shared later lost"), "2");
    ck_assert_uint_eq(stream_of(c, REPLICA(0))->resumes, 1);
    ck_assert_uint_eq(stream_of(c, REPLICA(0))->full_syncs, 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_new_primary_keeps_its_backlog_for_the_replicas_that_come_late) {
    cluster *c = cluster_start(.replicas = 2, .flags = "--repl-backlog-size 1000 --repl-timeout 5");
    cluster_run(c, PRIMARY, "SET shared value");
    cluster_settle(c);
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_fill(c, REPLICA(0), "later", 100, "#10000");
    cluster_advance_ms(c, 4000);
    cluster_follow(c, REPLICA(1), REPLICA(0));
    cluster_expect_same_data(c);
    ck_assert_uint_eq(stream_of(c, REPLICA(0))->full_syncs, 0);

    cluster_advance_ms(c, 1100);
    ck_assert_uint_eq(repl_stream_offset(stream_of(c, REPLICA(0))) - stream_of(c, REPLICA(0))->backlog.start, 1000);
    cluster_stop(c);
}
END_TEST

START_TEST(a_primary_demoted_in_a_transaction_resumes_with_no_unrecorded_write) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET shared value");
    cluster_settle(c);
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_run(c, PRIMARY, "MULTI\nREPLICAOF 127.0.0.1 %d\nSET stray value\nEXEC", FIRST_PORT + REPLICA(0));
    c->machines[PRIMARY].followed = REPLICA(0);
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(one_oversized_batch_drops_nobody) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    for (int megabytes = 25; megabytes >= 20; megabytes -= 5) {
        ck_assert_uint_gt(megabytes * MIB, stream_of(c, PRIMARY)->lag_limit_bytes);
        cluster_cut(c, PRIMARY, REPLICA(0));
        ck_assert_str_eq(cluster_run(c, PRIMARY, "SET large #%zu", megabytes * MIB), "OK");
        cluster_run(c, PRIMARY, "INCR small");
        cluster_advance_ms(c, 500);
        cluster_heal(c);
        cluster_expect_same_data(c);
    }
    ck_assert_uint_eq(stream_of(c, PRIMARY)->full_syncs + stream_of(c, PRIMARY)->resumes, 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_frozen_replica_falls_out_within_the_allowance) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    c->machines[REPLICA(0)].is_frozen = true;
    for (int i = 0; i < 250; i++) {
        cluster_run(c, PRIMARY, "SET key #100000");
        ck_assert_uint_le(cluster_node(c, PRIMARY)->account.links.bytes, 17 * MIB);
    }
    ck_assert(list_is_empty(&stream_of(c, PRIMARY)->senders));

    c->machines[REPLICA(0)].is_frozen = false;
    cluster_expect_same_data(c);
    ck_assert_uint_eq(stream_of(c, PRIMARY)->full_syncs, 2);
    cluster_stop(c);
}
END_TEST

static void expect_only_the_link_to_end(int from, int to, slice bytes, const char *problem) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET key value");
    cluster_advance_ms(c, 30);
    uint64_t digest = cluster_digest(c, PRIMARY);

    cluster_inject(c, from, to, bytes);
    CLUSTER_AWAIT(c, *cluster_receiver(c, REPLICA(0))->problem);
    ck_assert_str_eq(cluster_receiver(c, REPLICA(0))->problem, problem);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET key"), "value");
    cluster_expect_same_data(c);
    ck_assert_uint_eq(cluster_digest(c, PRIMARY), digest);
    ck_assert_uint_eq(stream_of(c, PRIMARY)->full_syncs, 1);
    cluster_stop(c);
}

static void expect_message_refused(int from, int to, const ProtobufCMessage *message, const char *problem) {
    buffer frame = {0};
    frame_append(&frame, message);
    expect_only_the_link_to_end(from, to, buffer_slice(&frame), problem);
    buffer_free(&frame);
}

START_TEST(a_malformed_frame_from_a_primary_changes_no_data) {
    expect_only_the_link_to_end(PRIMARY, REPLICA(0), SLICE("\3\0\0\0\xff\xff\xff"), "a frame is malformed");
    expect_only_the_link_to_end(PRIMARY, REPLICA(0), SLICE("\xff\xff\xff\xff"), "a frame is over the size limit");

    batch batch;
    batch_init(&batch, NULL);
    batch_append(&batch, &(record){RECORD_FLUSH});
    batch_append(&batch, &(record){RECORD_SWAP, .number = 99});
    Wire__Batch records = batch_frame(&batch, 0);
    Wire__Down live = DOWN(RECORDS, records, &records), chunk = DOWN(CHUNK, chunk, &records);
    expect_message_refused(PRIMARY, REPLICA(0), &live.base, "a record holds a number that is out of range");
    expect_message_refused(PRIMARY, REPLICA(0), &chunk.base, "a message is out of order");
    batch_free(&batch);
}
END_TEST

/* The records end at the first RECORD_SELECT. */
static void inject_records(cluster *c, const record *records) {
    batch batch;
    batch_init(&batch, NULL);
    for (; records->kind != RECORD_SELECT; records++) batch_append(&batch, records);
    Wire__Batch columns = batch_frame(&batch, 0);
    Wire__Down live = DOWN(RECORDS, records, &columns);
    buffer frame = {0};
    frame_append(&frame, &live.base);
    cluster_inject(c, PRIMARY, REPLICA(0), buffer_slice(&frame));
    buffer_free(&frame);
    batch_free(&batch);
}

START_TEST(records_that_leave_a_collection_empty_are_refused) {
    const record create = {RECORD_CREATE, .key = SLICE("new"), .number = NEVER, .count = TYPE_SET};
    const record groups[][4] = {
        {create},
        {create, {RECORD_RENAME, .key = SLICE("new"), .value = SLICE("moved"), .number = 1}},
        {create,
         {RECORD_COPY, .key = SLICE("new"), .value = SLICE("copy")},
         {RECORD_DELETE, EVENT_DEL, .key = SLICE("new")}},
        {{RECORD_COPY, .key = SLICE("absent"), .value = SLICE("copy")}},
        {{RECORD_COPY, .key = SLICE("set"), .value = SLICE("set")}},
        {create, {RECORD_SWAP, .number = 1}},
        {{RECORD_REMOVE_MEMBER, .key = SLICE("set"), .member = SLICE("only")}},
        {{RECORD_REMOVE_RANGE, .key = SLICE("list"), .count = 1}},
    };
    cluster *c = cluster_start(.replicas = 1);
    const receiver *receiver = cluster_receiver(c, REPLICA(0));
    cluster_run(c, PRIMARY, "SADD set only\nRPUSH list only");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        cluster_expect_same_data(c);
        inject_records(c, groups[i]);
        CLUSTER_AWAIT(c, *receiver->problem);
        ck_assert_str_eq(receiver->problem, "a record does not fit the data, which will be synced anew");
    }

    store *source = cluster_node(c, PRIMARY)->store;
    key_ref hollow = store_locate(source, 0, SLICE("new"));
    store_create_value(&hollow, TYPE_SET, NEVER);
    CLUSTER_AWAIT(c, strcmp(receiver->problem, "its snapshot holds an empty collection") == 0);
    cluster_run(c, PRIMARY, "DEL new");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_malformed_frame_from_a_replica_changes_no_data) {
    expect_only_the_link_to_end(REPLICA(0), PRIMARY, SLICE("\3\0\0\0\xff\xff\xff"), "a frame is malformed");
    expect_only_the_link_to_end(REPLICA(0), PRIMARY, SLICE("\xff\xff\xff\xff"), "a frame is over 1 MB");

    Wire__ExpiredReport report = WIRE__EXPIRED_REPORT__INIT;
    report.n_databases = report.n_keys = 1;
    report.databases = &(uint32_t){99};
    report.keys = (ProtobufCBinaryData[]){field_of_slice(SLICE("key"))};
    Wire__Up reporting = UP(EXPIRED, expired, &report);
    expect_message_refused(REPLICA(0), PRIMARY, &reporting.base, "a report names a database that does not exist");

    Wire__ReadsReport reads = WIRE__READS_REPORT__INIT;
    Wire__Up reading = UP(READS, reads, &reads);
    reads.keys = field_of_slice(SLICE("key"));
    reads.n_lengths = 2;
    reads.lengths = (uint32_t[]){UINT32_MAX, 4};
    expect_message_refused(REPLICA(0), PRIMARY, &reading.base, "a report has more or fewer databases than keys");
    reads.n_databases = 2;
    reads.databases = (uint32_t[]){0, 0};
    expect_message_refused(REPLICA(0), PRIMARY, &reading.base, "the lengths in a report do not add up to its keys");
    reads.databases[1] = 16;
    expect_message_refused(REPLICA(0), PRIMARY, &reading.base, "a report names a database that does not exist");

    Wire__Acknowledgement acknowledgement = WIRE__ACKNOWLEDGEMENT__INIT;
    acknowledgement.offset = GIB;
    Wire__Up boasting = UP(ACKNOWLEDGEMENT, acknowledgement, &acknowledgement);
    expect_message_refused(REPLICA(0), PRIMARY, &boasting.base, "it acknowledged what it has not been sent");
}
END_TEST

SUITE("cluster/replication", a_new_replica_answers_loading_until_it_has_everything,
      a_sync_under_heavy_writes_finishes_once, old_data_is_served_during_a_resync_only_if_both_fit,
      a_group_of_many_frames_is_applied_whole, a_broken_link_resumes_as_long_as_the_backlog_reaches,
      after_a_promotion_only_a_node_that_went_further_syncs_anew,
      a_new_primary_keeps_its_backlog_for_the_replicas_that_come_late,
      a_primary_demoted_in_a_transaction_resumes_with_no_unrecorded_write, one_oversized_batch_drops_nobody,
      a_frozen_replica_falls_out_within_the_allowance, a_malformed_frame_from_a_primary_changes_no_data,
      records_that_leave_a_collection_empty_are_refused, a_malformed_frame_from_a_replica_changes_no_data)
