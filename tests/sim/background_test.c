/* Snapshots and expiry under loads that would starve them, and what is slowed down for a replica that is behind. */
#include "replication/sender.h"
#include "tests/sim/cluster.h"

/* About 6 MB a second. */
static const route slow = {.delay_us = 5000, .capacity_bytes = 32 * KIB};

static node *primary_of(const cluster *c) { return cluster_node(c, PRIMARY); }

static sender *link_of(const cluster *c) { return list_first(&primary_of(c)->stream->senders, sender, node); }

static int64_t now_ms(const cluster *c) { return c->network.now_us / 1000; }

static void start_slow_sync(cluster *c) {
    *cluster_route(c, PRIMARY, REPLICA(0)) = slow;
    cluster_boot(c, REPLICA(0), PRIMARY);
    CLUSTER_AWAIT(c, link_of(c) && link_of(c)->snapshot);
}

static void expect_sync_within_three_times_the_data(cluster *c) {
    const sender *link = link_of(c);
    uint64_t record_bytes = repl_stream_offset(link->stream) - link->scan.start_offset;
    ck_assert_uint_le(record_bytes + link->scan.cut_bytes, 3 * primary_of(c)->store->used.bytes);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(link->stream->full_syncs, 1);
}

START_TEST(a_sync_ends_although_the_writes_fill_its_link) {
    cluster *c = cluster_start();
    cluster_fill(c, PRIMARY, "key", 4000, "#1000");
    start_slow_sync(c);
    for (int i = 0; link_of(c)->snapshot && i < 4000; i++) {
        cluster_run(c, PRIMARY, "SET hot #7000");
        cluster_advance_ms(c, 1);
    }
    expect_sync_within_three_times_the_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_sync_gains_on_a_list_that_is_used_as_a_queue) {
    cluster *c = cluster_start();
    for (int i = 0; i < 600; i++) cluster_run(c, PRIMARY, "RPUSH queue #7000");
    start_slow_sync(c);
    for (int i = 0; link_of(c)->snapshot && i < 4000; i++) {
        cluster_run(c, PRIMARY, "RPUSH queue #7000\nLPOP queue");
        cluster_advance_ms(c, 1);
    }
    expect_sync_within_three_times_the_data(c);
    cluster_stop(c);
}
END_TEST

/* Does a file's job at the end of one turn in so many, as a disk that is slower than the node. */
typedef struct slow_disk {
    cluster *cluster;
    void (*work)(void *), (*done)(void *);
    void *argument;
    int turns, turns_per_job;
    uint64_t largest_bytes;
} slow_disk;

static void queue_job(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    slow_disk *disk = context;
    EXPECT(!disk->work);
    disk->work = work;
    disk->done = done;
    disk->argument = argument;
}

static void run_disk(void *context, int node) {
    slow_disk *disk = context;
    if (!disk->work || ++disk->turns % disk->turns_per_job) return;
    disk->work(disk->argument);
    disk->done(disk->argument);
    disk->work = NULL;
    disk->largest_bytes = MAX(disk->largest_bytes, ((writer *)disk->argument)->file_bytes);
    disk->cluster->machines[node].wake_us = 0;
}

static void expect_save_within_three_times_the_data(int turns_per_job) {
    cluster *c = cluster_start(.has_disks = true, .flags = "--buffer-allowance 16mb");
    cluster_fill(c, PRIMARY, "key", 8000, "#1000");
    persist *persist = primary_of(c)->persist;
    slow_disk disk = {c, .turns_per_job = turns_per_job};
    persist->host.writers = (writer_host){primary_of(c)->stream, queue_job, &disk};
    c->after_turn = run_disk;
    c->context = &disk;

    cluster_run(c, PRIMARY, "SET hot #300000\nBGSAVE");
    for (int i = 0; !persist->of[SNAPSHOT_FILE].successes; i++) {
        EXPECT(i < 1000);
        ck_assert_str_eq(cluster_run(c, PRIMARY, "COPY hot copy REPLACE"), "1");
    }
    ck_assert_uint_le(disk.largest_bytes, 3 * primary_of(c)->store->used.bytes);
    CLUSTER_AWAIT(c, list_is_empty(&persist->closing));
    c->after_turn = NULL;
    cluster_boot(c, PRIMARY, NOBODY);
    CLUSTER_AWAIT(c, cluster_keys_held(c, PRIMARY) == 8002);
    cluster_stop(c);
}

START_TEST(a_save_ends_within_three_times_the_data_on_any_disk) {
    for (int turns_per_job = 1; turns_per_job <= 16; turns_per_job *= 4)
        expect_save_within_three_times_the_data(turns_per_job);
}
END_TEST

START_TEST(a_cancelled_save_leaves_the_older_snapshot) {
    cluster *c = cluster_start(.has_disks = true);
    const persist *persist = primary_of(c)->persist;
    cluster_run(c, PRIMARY, "SET older 1\nSAVE");
    cluster_fill(c, PRIMARY, "key", 8000, "#1000");
    cluster_run(c, PRIMARY, "BGSAVE");
    CLUSTER_AWAIT(c, persist->rewrite.writer && persist->rewrite.writer->file_bytes);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "BGSAVE CANCEL"), "Background saving cancelled");
    CLUSTER_AWAIT(c, !persist->rewrite.writer && list_is_empty(&persist->closing));
    cluster_boot(c, PRIMARY, NOBODY);
    CLUSTER_AWAIT(c, cluster_keys_held(c, PRIMARY) == 1);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SAVE"), "OK");
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), 1);
    cluster_stop(c);
}
END_TEST

/* The keys are long, so that their Deletes come to 4 MB for each thousand. */
static void fill_for_storm(cluster *c, int count) {
    char prefix[4000] = "", rest[64];
    memset(prefix, 'k', sizeof prefix - 1);
    snprintf(rest, sizeof rest, "value PXAT %" PRId64, primary_of(c)->clock.now.ms + 5000);
    cluster_fill(c, PRIMARY, prefix, count, rest);
    cluster_settle(c);
    ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), count);
    ck_assert_uint_gt(count * sizeof prefix, primary_of(c)->stream->lag_limit_bytes);
}

static int64_t duration_of_storm_ms(cluster *c) {
    size_t count = cluster_keys_held(c, PRIMARY);
    CLUSTER_AWAIT(c, cluster_keys_held(c, PRIMARY) < count);
    int64_t began_ms = now_ms(c);
    CLUSTER_AWAIT(c, cluster_keys_held(c, PRIMARY) == 0);
    return now_ms(c) - began_ms;
}

START_TEST(a_storm_waits_for_a_replica_that_is_reading) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    fill_for_storm(c, 6000);
    *cluster_route(c, PRIMARY, REPLICA(0)) = (route){.delay_us = 5000, .capacity_bytes = 256 * KIB};
    ck_assert_int_gt(duration_of_storm_ms(c), 100);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(primary_of(c)->stream->full_syncs + primary_of(c)->stream->resumes, 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_storm_waits_for_a_second_at_most) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    fill_for_storm(c, 8000);
    *cluster_route(c, PRIMARY, REPLICA(0)) = slow;
    int64_t duration_ms = duration_of_storm_ms(c);
    EXPECT(duration_ms > 900 && duration_ms < 1100);
    cluster_stop(c);
}
END_TEST

START_TEST(a_storm_does_not_wait_for_a_replica_that_has_stalled) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    fill_for_storm(c, 6000);
    c->machines[REPLICA(0)].is_frozen = true;
    ck_assert_int_lt(duration_of_storm_ms(c), 20);
    cluster_stop(c);
}
END_TEST

START_TEST(a_storm_waits_for_a_subscriber_that_is_reading) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb --notify-keyspace-events Ex");
    caller *subscriber = cluster_connect(c, PRIMARY);
    caller_queue(subscriber, SLICE("SUBSCRIBE __keyevent@0__:expired"));
    cluster_await_reply(c, subscriber);
    fill_for_storm(c, 6000);
    cluster_crash(c, REPLICA(0));
    c->callers_route = (route){.delay_us = 5000, .capacity_bytes = 256 * KIB};
    for (int i = 0; i < 6000; i++) EXPECT(starts_with(cluster_await_reply(c, subscriber), "[message"));
    cluster_stop(c);
}
END_TEST

/* Returns how long 30 of them took, each of which makes a megabyte of records. */
static int64_t duration_of_writes_ms(cluster *c, const char *write) {
    cluster_run(c, PRIMARY, "SET large #1000000");
    cluster_settle(c);
    *cluster_route(c, PRIMARY, REPLICA(0)) = (route){.delay_us = 5000, .capacity_bytes = 256 * KIB};
    int64_t began_ms = now_ms(c);
    for (int i = 0; i < 30; i++) EXPECT(*cluster_run(c, PRIMARY, "%s", write) != '-');
    return now_ms(c) - began_ms;
}

START_TEST(only_writes_that_are_far_larger_than_their_requests_wait_for_a_replica) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--buffer-allowance 16mb");
    ck_assert_int_gt(duration_of_writes_ms(c, "COPY large copy REPLACE"), 100);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(primary_of(c)->stream->full_syncs + primary_of(c)->stream->resumes, 1);

    cluster_advance_ms(c, 11000);
    ck_assert_int_lt(duration_of_writes_ms(c, "SET copy #1000000"), 100);
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_is_dropped_at_the_output_limits_that_are_set) {
    cluster *c = cluster_start(.replicas = 1);
    repl_stream *stream = primary_of(c)->stream;
    cluster_run(c, PRIMARY, "CONFIG SET client-output-buffer-limit \"replica 8mb 2mb 3\"");
    for (int megabytes = 5; megabytes <= 10; megabytes += 5) {
        cluster_cut(c, PRIMARY, REPLICA(0));
        cluster_fill(c, PRIMARY, "key", megabytes, "#1000000");
        cluster_advance_ms(c, 2900);
        ck_assert(list_is_empty(&stream->senders) == (megabytes > 8));
        cluster_advance_ms(c, 1300);
        ck_assert(list_is_empty(&stream->senders));
        cluster_heal(c);
        cluster_expect_same_data(c);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(an_idle_node_gives_back_the_backlog_that_it_kept_after_its_promotion) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_fill(c, REPLICA(0), "key", 10, "#1000000");
    const meter *links = &cluster_node(c, REPLICA(0))->account.links;
    ck_assert_uint_gt(links->bytes, 9 * MIB);
    cluster_advance_ms(c, 5200);
    ck_assert_uint_lt(links->bytes, 2 * MIB);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/background", a_sync_ends_although_the_writes_fill_its_link,
      a_sync_gains_on_a_list_that_is_used_as_a_queue, a_cancelled_save_leaves_the_older_snapshot,
      a_save_ends_within_three_times_the_data_on_any_disk, a_storm_waits_for_a_replica_that_is_reading,
      a_storm_waits_for_a_second_at_most, a_storm_does_not_wait_for_a_replica_that_has_stalled,
      a_storm_waits_for_a_subscriber_that_is_reading,
      only_writes_that_are_far_larger_than_their_requests_wait_for_a_replica,
      a_replica_is_dropped_at_the_output_limits_that_are_set,
      an_idle_node_gives_back_the_backlog_that_it_kept_after_its_promotion)
