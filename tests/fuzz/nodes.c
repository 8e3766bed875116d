#include "tests/fuzz/nodes.h"

#include <sanitizer/allocator_interface.h>
#include <stdlib.h>

enum { MEMORY_BYTES = 2 * MIB, SCRIPT_MS = 3, REST_TURN_LIMIT = 2000 };

static bool is_within(int64_t value, int64_t most) { return value > 0 && value <= most; }

static bool keep_bounds(void *context, buffer *problem) {
    const settings *settings = context;
    if (is_within(settings->store.maxmemory_bytes, MEMORY_BYTES) &&
        is_within(settings->script.max_memory_bytes, MEMORY_BYTES) &&
        is_within(settings->script.max_time_ms, SCRIPT_MS))
        return true;
    buffer_print(problem, "the fuzzer needs this bound");
    return false;
}

cluster *nodes_start(int replicas) {
    static char flags[256];
    snprintf(flags, sizeof flags,
             "--databases 4 --maxmemory %d --script-max-memory %d --script-max-time-ms %d --busy-reply-threshold 2",
             MEMORY_BYTES, MEMORY_BYTES, SCRIPT_MS);
    cluster *started = cluster_start(.replicas = replicas, .flags = flags);
    for (int i = 0; i <= replicas; i++)
        config_on_change(started->machines[i].settings->config, keep_bounds, started->machines[i].settings);
    return started;
}

/* The account is part of the node, so the last moment to read it is when the node's own block is freed. */
static const node *stopping[NODE_LIMIT];

static void ignore_allocation(const volatile void *block, size_t size) { (void)block, (void)size; }

static void check_account(const volatile void *block) {
    for (int i = 0; i < NODE_LIMIT; i++) {
        if (!block || block != stopping[i]) continue;
        const memory_account *account = &stopping[i]->account;
        stopping[i] = NULL;
        ck_assert_uint_eq(account->data.bytes, 0);
        ck_assert_uint_eq(account->clients.bytes, 0);
        ck_assert_uint_eq(account->links.bytes, 0);
        ck_assert_uint_eq(account->scripts.bytes, 0);
    }
}

void nodes_stop(cluster *cluster) {
    static int hooks;
    if (!hooks) hooks = __sanitizer_install_malloc_and_free_hooks(ignore_allocation, check_account);
    for (int i = 0; i < NODE_LIMIT; i++) stopping[i] = cluster_node(cluster, i);
    cluster_stop(cluster);
    for (int i = 0; i < NODE_LIMIT; i++) EXPECT(!stopping[i]);
}

static cluster *kept;

static void stop_kept(void) { nodes_stop(kept); }

cluster *nodes_keep_until_exit(cluster *cluster) {
    EXPECT(!kept && atexit(stop_kept) == 0);
    return kept = cluster;
}

void nodes_rest(cluster *cluster) {
    for (int turns = 0; turns < REST_TURN_LIMIT; turns++)
        if (!cluster_take_turns(cluster)) return;
}

void nodes_fill(cluster *cluster, int node) {
    ck_assert_str_eq(cluster_run(cluster, node,
                                 "SET a 10\nRPUSH b 3 1 x 1\nSADD c 1 2 x\nZADD d 1 x 1 y 2.5 1\nHSET e x 1 y z\n"
                                 "XADD g 1 x 1\nXADD g 2 y z\nXGROUP CREATE g x 0\nXCLAIM g x y 0 1 FORCE\n"
                                 "PFADD f x y\nSET t soon PX 50"),
                     "OK");
}

void nodes_expect_agreement(cluster *cluster, int replica, int followed) {
    const receiver *receiver = cluster_receiver(cluster, replica);
    const node *source = cluster_node(cluster, followed);
    if (!receiver) return;
    bool is_refusal = starts_with(receiver->problem, "a record") || starts_with(receiver->problem, "a frame");
    ck_assert_msg(!is_refusal, "The replica lost its link: %s", receiver->problem);

    if (receiver->state != FOLLOWING || !source->dataset.dataset.is_whole ||
        repl_stream_offset(receiver->stream) != repl_stream_offset(source->stream) ||
        strcmp(receiver->stream->lineage.histories[0].id, source->stream->lineage.histories[0].id) != 0)
        return;
    ck_assert_uint_eq(cluster_keys_held(cluster, replica), cluster_keys_held(cluster, followed));
    ck_assert_uint_eq(cluster_digest(cluster, replica), cluster_digest(cluster, followed));
}

static const char *const read_commands[] = {
    "TTL %s",
    "PEXPIRETIME %s",
    "OBJECT ENCODING %s",
    "MEMORY USAGE %s",
    "GETRANGE %s -3 -1",
    "PFCOUNT %s",
    "LRANGE %s -3 -1",
    "SRANDMEMBER %s",
    "SSCAN %s 0",
    "ZRANDMEMBER %s -2",
    "ZRANGE %s -3 -1",
    "ZCOUNT %s 0 +inf",
    "HRANDFIELD %s -2",
    "HSCAN %s 0",
    "HGETALL %s",
    "XREVRANGE %s + -",
    "XINFO STREAM %s FULL",
    NULL,
};

static const char *const write_commands[] = {
    "COPY %s copy REPLACE",
    "APPEND %s x",
    "RPOP %s",
    "LPUSH %s x",
    "SPOP %s",
    "SADD %s x",
    "ZPOPMIN %s",
    "ZADD %s 1 x",
    "HINCRBYFLOAT %s x 1",
    "HDEL %s x y",
    "PEXPIRE %s 9000 GT",
    "XADD %s MAXLEN 2 * x 1",
    "XREADGROUP GROUP x z STREAMS %s >",
    "XAUTOCLAIM %s x y 0 0",
    "XTRIM %s MAXLEN 0 DELREF",
    NULL,
};

enum { EXERCISED_KEYS = 8 };

typedef struct exercise {
    caller *caller;
    const char *const *commands;
    int keys_left;
} exercise;

static void queue_commands(void *context, const entry *entry) {
    exercise *exercise = context;
    bool stands_for_bytes = slice_equals(slice_first(entry_key(entry), 1), SLICE("#")); /* to a caller */
    if (stands_for_bytes || exercise->keys_left-- <= 0) return;
    buffer key = {0}, line = {0};
    buffer_append_byte(&key, '"');
    for (slice rest = entry_key(entry); rest.length;) buffer_print(&key, "\\x%02x", take_byte(&rest));
    buffer_append_byte(&key, '"');
    for (const char *const *each = exercise->commands; *each; each++) {
        buffer_clear(&line);
        buffer_print(&line, *each, buffer_text(&key));
        caller_queue(exercise->caller, buffer_slice(&line));
    }
    buffer_free(&key);
    buffer_free(&line);
}

static void run_on_keys(cluster *cluster, int node, const char *const *commands) {
    exercise exercise = {cluster_connect(cluster, node), commands, EXERCISED_KEYS};
    table_reader reader = {.is_scan = true, .items_left = EXERCISED_KEYS, .buckets_left = INT64_MAX};
    store_scan(cluster_node(cluster, node)->store, 0, &reader, queue_commands, &exercise);
    nodes_rest(cluster);
    caller_destroy(exercise.caller);
}

void nodes_exercise(cluster *cluster, int node) {
    run_on_keys(cluster, node, read_commands);
    cluster_follow(cluster, node, NOBODY);
    run_on_keys(cluster, node, write_commands);
    if (library_set_count(&cluster_node(cluster, node)->store->libraries))
        cluster_run(cluster, node, "FUNCTION LIST LIBRARYNAME *\nFCALL_RO x 0\nFUNCTION DUMP");
}
