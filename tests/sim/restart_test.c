/* Nodes that start from files. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/sim/recorder.h"

static const char snapshot_name[] = "dump.rdb.lapse", log_name[] = "appendonly.aof.lapse";

typedef struct directory {
    char path[64];
    DIR *directory;
} directory;

static directory *give_disk(cluster *c, int node) {
    directory *made = memory_allocate(NULL, sizeof *made);
    *made = (directory){"/tmp/lapse-restart-XXXXXX"};
    ck_assert(mkdtemp(made->path) && (made->directory = opendir(made->path)));
    c->machines[node].directory = made->path;
    return made;
}

static void put_file(directory *disk, const char *name, const recorder *from) {
    int file = openat(dirfd(disk->directory), name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert_int_eq(write(file, from->file.data, from->file.length), from->file.length);
    close(file);
}

static size_t size_of(directory *disk, const char *name) {
    struct stat status;
    ck_assert_int_eq(fstatat(dirfd(disk->directory), name, &status, 0), 0);
    return (size_t)status.st_size;
}

static void finish(cluster *c, directory *disk, recorder *recorder) {
    cluster_stop(c);
    if (recorder) recorder_destroy(recorder);
    for (struct dirent *each; (each = readdir(disk->directory));) unlinkat(dirfd(disk->directory), each->d_name, 0);
    closedir(disk->directory);
    ck_assert_int_eq(rmdir(disk->path), 0);
    memory_free(NULL, disk, sizeof *disk);
}

static void restart(cluster *c, int node, int followed) {
    cluster_boot(c, node, followed);
    CLUSTER_AWAIT(c, cluster_node(c, node)->failover.has_started);
}

static void expect_ttl(cluster *c, int node, const char *key, int64_t seconds) {
    ck_assert_int_eq(strtoll(cluster_run(c, node, "TTL %s", key), NULL, 10), seconds);
}

START_TEST(time_spent_stopped_counts_whatever_the_wall_clock_did) {
    static const struct {
        int64_t wall_step_ms;
        uint64_t boot_id;
        int64_t ttl_seconds;
    } cases[] = {{0, 0, 80}, {0, 7, 80}, {-HOUR_MS, 7, 80}, {-HOUR_MS, 0, 100}, {30000, 7, 50}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cluster *c = cluster_start(.flags = "--active-expire off");
        c->machines[PRIMARY].boot_id = cases[i].boot_id;
        cluster_boot(c, PRIMARY, NOBODY);
        cluster_run(c, PRIMARY, "SET dead x PX 500");
        cluster_advance_ms(c, 400);
        recorder *log = recorder_start(c, PRIMARY);
        cluster_advance_ms(c, 400);
        cluster_run(c, PRIMARY, "SET lock x EX 100");
        recorder_add_block(log, SIZE_MAX);
        directory *disk = give_disk(c, PRIMARY);
        put_file(disk, log_name, log);

        c->network.now_us += 20 * INT64_C(1000000);
        cluster_step_wall_ms(c, PRIMARY, cases[i].wall_step_ms);
        restart(c, PRIMARY, NOBODY);
        ck_assert_str_eq(cluster_run(c, PRIMARY, "GET dead"), "(nil)");
        expect_ttl(c, PRIMARY, "lock", cases[i].ttl_seconds);
        const cluster_clock *clock = &cluster_node(c, PRIMARY)->clock;
        ck_assert_int_lt(llabs(moment_unix_us(&clock->now) - clock_wall_us(clock)), 2000);
        finish(c, disk, log);
    }
}
END_TEST

START_TEST(replicas_of_a_restarted_primary_resume_unless_they_are_ahead_of_its_file) {
    cluster *c = cluster_start(.replicas = 2);
    cluster_fill(c, PRIMARY, "key", 1000, "value");
    recorder *log = recorder_start(c, PRIMARY);
    cluster_advance_ms(c, 10);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_run(c, PRIMARY, "SET logged yes");
    recorder_add_block(log, SIZE_MAX);
    cluster_run(c, PRIMARY, "SET lost yes");
    CLUSTER_AWAIT(c, cluster_keys_held(c, REPLICA(1)) == 1002);
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, log_name, log);

    cluster_reset(c, PRIMARY, REPLICA(0));
    restart(c, PRIMARY, NOBODY);
    cluster_heal(c);
    cluster_fill(c, PRIMARY, "later", 10, "value");
    cluster_expect_same_data(c);
    ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), 1011);
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->resumes, 1);
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->full_syncs, 1);
    finish(c, disk, log);
}
END_TEST

START_TEST(restarted_replica_serves_its_data_and_resumes) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_step_wall_ms(c, REPLICA(0), HOUR_MS);
    cluster_run(c, PRIMARY, "SET lock x EX 100");
    cluster_settle(c);
    recorder *log = recorder_start(c, REPLICA(0));
    directory *disk = give_disk(c, REPLICA(0));
    put_file(disk, log_name, log);

    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_step_wall_ms(c, REPLICA(0), 30000);
    restart(c, REPLICA(0), PRIMARY);
    expect_ttl(c, REPLICA(0), "lock", 70);
    cluster_run(c, PRIMARY, "SET missed yes");
    cluster_heal(c);
    cluster_expect_same_data(c);
    expect_ttl(c, REPLICA(0), "lock", 100);
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->full_syncs, 1);
    finish(c, disk, log);
}
END_TEST

START_TEST(former_primary_serves_its_file_only_once_the_new_one_vouches) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET key value");
    cluster_settle(c);
    recorder *file = recorder_start(c, PRIMARY);
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, snapshot_name, file);
    cluster_follow(c, REPLICA(0), NOBODY);

    cluster_cut(c, PRIMARY, REPLICA(0));
    restart(c, PRIMARY, REPLICA(0));
    ck_assert(starts_with(cluster_run(c, PRIMARY, "GET key"), "-LOADING"));
    cluster_heal(c);
    cluster_settle(c);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET key"), "value");
    ck_assert_uint_eq(cluster_node(c, REPLICA(0))->stream->full_syncs, 0);
    finish(c, disk, file);
}
END_TEST

START_TEST(file_of_unknown_age_is_not_served_even_once_it_is_saved_again) {
    cluster *c = cluster_start(.replicas = 1, .has_disks = true);
    cluster_run(c, PRIMARY, "SET lock x EX 10");
    cluster_settle(c);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "SAVE"), "OK");
    cluster_crash(c, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(0));
    c->network.now_us += 20 * INT64_C(1000000);
    cluster_step_wall_ms(c, REPLICA(0), -HOUR_MS);
    for (int i = 0; i < 2; i++) {
        restart(c, REPLICA(0), PRIMARY);
        ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), 1);
        ck_assert(starts_with(cluster_run(c, REPLICA(0), "GET lock"), "-LOADING"));
        caller_queue(c->machines[REPLICA(0)].caller, SLICE("SHUTDOWN SAVE"));
        CLUSTER_AWAIT(c, cluster_node(c, REPLICA(0))->shutdown.is_complete);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(file_that_goes_further_is_loaded) {
    cluster *c = cluster_start();
    recorder *log = recorder_start(c, PRIMARY);
    cluster_run(c, PRIMARY, "SET gone yes");
    recorder_add_block(log, SIZE_MAX);
    cluster_run(c, PRIMARY, "DEL gone\nSET age snapshot");
    cluster_step_wall_ms(c, PRIMARY, -HOUR_MS);
    recorder *snapshot = recorder_start(c, PRIMARY);
    cluster_run(c, PRIMARY, "SET age log");
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, snapshot_name, snapshot);
    put_file(disk, log_name, log);
    restart(c, PRIMARY, NOBODY);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "MGET age gone"), "[snapshot, (nil)]");
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->startup.recovery.log_end.bytes, 0);

    recorder_add_block(log, SIZE_MAX);
    put_file(disk, snapshot_name, snapshot);
    put_file(disk, log_name, log);
    restart(c, PRIMARY, NOBODY);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "MGET age gone"), "[log, (nil)]");
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->startup.recovery.log_end.checksum, log->position.checksum);
    recorder_destroy(snapshot);
    finish(c, disk, log);
}
END_TEST

/* The group begins in a block that has to stay. So its start is still there when the log goes on. */
START_TEST(unfinished_group_is_dropped_for_good) {
    cluster *c = cluster_start();
    recorder *log = recorder_start(c, PRIMARY);
    cluster_run(c, PRIMARY, "SET before yes");
    cluster_run(c, PRIMARY, "MSET a #1100000 b #1100000 c #1100000 d #1100000");
    size_t frames = 0;
    for (slice rest = buffer_slice(&log->pending); frame_bytes(rest) < MIB; rest = slice_after(rest, frame_bytes(rest)))
        frames++;
    recorder_add_block(log, frames + 1);
    size_t kept_bytes = log->file.length;
    recorder_add_block(log, 1);
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, log_name, log);
    c->plan.flags = "--appendonly yes --appendfsync always";
    restart(c, PRIMARY, NOBODY);
    ck_assert_uint_eq(size_of(disk, log_name), kept_bytes);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "KEYS *"), "[before]");

    cluster_run(c, PRIMARY, "RENAME before after");
    ck_assert_uint_gt(size_of(disk, log_name), kept_bytes);
    restart(c, PRIMARY, NOBODY);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "KEYS *"), "[after]");
    finish(c, disk, log);
}
END_TEST

START_TEST(loading_node_shows_progress_and_replays_no_message) {
    cluster *c = cluster_start();
    recorder *log = recorder_start(c, PRIMARY);
    for (int i = 0; i < 5000; i++) {
        cluster_run(c, PRIMARY, "PUBLISH news old");
        recorder_add_block(log, SIZE_MAX);
    }
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, log_name, log);

    cluster_boot(c, PRIMARY, NOBODY);
    caller *listener = cluster_connect(c, PRIMARY);
    caller_queue(listener, SLICE("SUBSCRIBE news"));
    ck_assert(starts_with(cluster_await_reply(c, listener), "[subscribe"));
    ck_assert(starts_with(cluster_run(c, PRIMARY, "GET key"), "-LOADING"));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "REPLICAOF 127.0.0.1 7001"), "OK");
    ck_assert(strstr(cluster_run(c, PRIMARY, "INFO persistence"), "loading_loaded_perc:"));
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->failover.has_started);
    ck_assert(!strstr(cluster_run(c, PRIMARY, "INFO persistence"), "loading_loaded_perc:"));
    ck_assert(strstr(cluster_run(c, PRIMARY, "INFO replication"), "master_port:7001"));
    cluster_run(c, PRIMARY, "PUBLISH news new");
    ck_assert_str_eq(cluster_await_reply(c, listener), "[message, news, new]");
    finish(c, disk, log);
}
END_TEST

START_TEST(node_that_is_stopped_while_loading_saves_nothing) {
    cluster *c = cluster_start();
    recorder *file = recorder_start(c, PRIMARY);
    for (int i = 0; i < 2000; i++) {
        cluster_run(c, PRIMARY, "INCR count");
        recorder_add_block(file, SIZE_MAX);
    }
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, snapshot_name, file);

    cluster_boot(c, PRIMARY, NOBODY);
    caller_queue(c->machines[PRIMARY].caller, SLICE("SHUTDOWN SAVE"));
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->shutdown.is_complete);
    ck_assert(!cluster_node(c, PRIMARY)->failover.has_started);
    ck_assert_uint_eq(size_of(disk, snapshot_name), file->file.length);
    finish(c, disk, file);
}
END_TEST

START_TEST(data_over_the_limit_is_loaded_and_then_evicted) {
    cluster *c = cluster_start();
    cluster_fill(c, PRIMARY, "key", 4000, "#1000");
    recorder *file = recorder_start(c, PRIMARY);
    directory *disk = give_disk(c, PRIMARY);
    put_file(disk, snapshot_name, file);

    c->plan.flags = "--maxmemory 2mb --maxmemory-policy allkeys-lru";
    restart(c, PRIMARY, NOBODY);
    const store *store = cluster_node(c, PRIMARY)->store;
    CLUSTER_AWAIT(c, store->used.bytes <= 2 * MIB);
    ck_assert_uint_gt(cluster_keys_held(c, PRIMARY), 1000);
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY) + store->counters.evicted, 4000);
    finish(c, disk, file);
}
END_TEST

static struct {
    void (*work)(void *), (*done)(void *);
    void *argument;
} stalled;

static void stall(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    (void)context;
    stalled.work = work;
    stalled.done = done;
    stalled.argument = argument;
}

START_TEST(log_that_falls_behind_holds_writes_back_and_loses_none) {
    cluster *c = cluster_start(.flags = "--appendonly yes --buffer-allowance 16mb");
    directory *disk = give_disk(c, PRIMARY);
    restart(c, PRIMARY, NOBODY);
    persist *persist = cluster_node(c, PRIMARY)->persist;
    CLUSTER_AWAIT(c, persist->log);
    persist->log->host.offload = stall;
    size_t written = 0;
    for (; !persist->is_holding_writes && written < 20; written++) cluster_run(c, PRIMARY, "SET %zu #500000", written);
    caller *late = cluster_connect(c, PRIMARY);
    caller_queue(late, SLICE("SET late yes"));
    cluster_advance_ms(c, 2000);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET late"), "(nil)");

    persist->log->host = persist->host.writers;
    stalled.work(stalled.argument);
    stalled.done(stalled.argument);
    ck_assert_str_eq(cluster_await_reply(c, late), "OK");
    cluster_advance_ms(c, 100);
    ck_assert_uint_eq(persist->of[LOG_FILE].successes, 1);
    restart(c, PRIMARY, NOBODY);
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), written + 1);
    finish(c, disk, NULL);
}
END_TEST

SUITE("cluster/restart", log_that_falls_behind_holds_writes_back_and_loses_none,
      time_spent_stopped_counts_whatever_the_wall_clock_did,
      replicas_of_a_restarted_primary_resume_unless_they_are_ahead_of_its_file,
      restarted_replica_serves_its_data_and_resumes, former_primary_serves_its_file_only_once_the_new_one_vouches,
      file_of_unknown_age_is_not_served_even_once_it_is_saved_again, file_that_goes_further_is_loaded,
      unfinished_group_is_dropped_for_good, loading_node_shows_progress_and_replays_no_message,
      node_that_is_stopped_while_loading_saves_nothing, data_over_the_limit_is_loaded_and_then_evicted)
