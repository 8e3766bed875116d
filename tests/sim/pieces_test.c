/* A replica syncs over a slow link while values too large for one chunk are changed, copied, renamed and swapped. */
#include "server/store/streams/groups.h"
#include "tests/sim/compressing.h"
#include "tests/sim/workload.h"

enum { ANY_TYPE = -1, VALUE_COUNT = 6, COMMAND_BUDGET = 2000, COMPRESSED_COMMAND_BUDGET = 100 };

/* The command is `head key tail`. Both are patterns for workload_expand. */
typedef struct change {
    int type;
    const char *head, *tail;
} change;

/* Runs `statement` for the members `m`, with their numbers `i`, from ARGV[1] to ARGV[2]. */
#define FOR_MEMBERS(statement)                                                                                         \
    "EVAL \"local call, key = redis.call, KEYS[1] for i = ARGV[1], ARGV[2] do "                                        \
    "local m = ('" WORKLOAD_MEMBER_FORMAT "'):format(i) " statement " end\" 1"

static const char *const fillers[VALUE_COUNT] = {
    FOR_MEMBERS("call('APPEND', key, m)"),
    FOR_MEMBERS("call('HSET', key, m, i)"),
    FOR_MEMBERS("call('RPUSH', key, m)"),
    FOR_MEMBERS("call('SADD', key, m)"),
    FOR_MEMBERS("call('ZADD', key, i, m)"),
    FOR_MEMBERS("call('XADD', key, i + 1, 'f', m) if i < 3 then call('XGROUP', 'CREATE', key, i, 0) end "
                "call('XREADGROUP', 'GROUP', i % 3, i % 20, 'STREAMS', key, '>')"),
};

static const change edits[] = {
    {TYPE_STRING, "SETRANGE", "$o $v"},
    {TYPE_STRING, "APPEND", "$v"},
    {TYPE_STRING, "BITFIELD", "INCRBY u20 $o0 $t"},
    {TYPE_HASH, "HSET", "$m $v $v $n"},
    {TYPE_HASH, "HDEL", "$m $m $m"},
    {TYPE_HASH, "HINCRBY", "$m $n"},
    {TYPE_HASH, "HPEXPIRE", "$t FIELDS 3 $m $m $m"},
    {TYPE_HASH, "HSETEX", "PX $t FIELDS 2 $m $v $n $n"},
    {TYPE_SET, "SADD", "$m $v $n"},
    {TYPE_SET, "SREM", "$m $m"},
    {TYPE_SET, "SPOP", "$n"},
    {TYPE_LIST, "LPUSH", "$v $n"},
    {TYPE_LIST, "RPUSH", "$v"},
    {TYPE_LIST, "LPOP", "$n"},
    {TYPE_LIST, "RPOP", "$n"},
    {TYPE_LIST, "LSET", "$i $v"},
    {TYPE_LIST, "LINSERT", "AFTER $m $v"},
    {TYPE_LIST, "LREM", "0 $m"},
    {TYPE_SORTED_SET, "ZADD", "$i $m $i $v"},
    {TYPE_SORTED_SET, "ZINCRBY", "-$i $m"},
    {TYPE_SORTED_SET, "ZREM", "$m $m"},
    {TYPE_SORTED_SET, "ZPOPMAX", "$n"},
    {TYPE_STREAM, "XADD", "* f $v"},
    {TYPE_STREAM, "XDEL", "$i $i $n"},
    {TYPE_STREAM, "XACK", "$d $i $i $n"},
    {TYPE_STREAM, "XCLAIM", "$d $n 0 $i $i FORCE"},
    {TYPE_STREAM, "XREADGROUP GROUP $d $n COUNT $n STREAMS", ">"},
    {TYPE_STREAM, "XGROUP DELCONSUMER", "$d $n"},
    {TYPE_STREAM, "XGROUP CREATE", "$n $i"},
};

/* Rarer, since they take much of a value away, or the value itself. */
static const change upheavals[] = {
    {TYPE_HASH, FOR_MEMBERS("call('HDEL', key, m)"), "$n $i"},
    {TYPE_HASH, FOR_MEMBERS("call('HSET', key, -i, i)"), "0 $i"},
    {TYPE_HASH, FOR_MEMBERS("call('HPEXPIRE', key, 1 + i % 900, 'FIELDS', 1, m)"), "$n $i"},
    {TYPE_HASH, FOR_MEMBERS("call('HPERSIST', key, 'FIELDS', 1, m)"), "$n $i"},
    {TYPE_SET, "SPOP", "$i"},
    {TYPE_SET, FOR_MEMBERS("call('SADD', key, i)"), "0 $i"},
    {TYPE_LIST, "LTRIM", "$n $i"},
    {TYPE_LIST, "LPOP", "$i"},
    {TYPE_SORTED_SET, "ZREMRANGEBYSCORE", "$n $i"},
    {TYPE_STREAM, "XTRIM", "MINID $i"},
    {TYPE_STREAM, "XTRIM", "MINID $i ACKED"},
    {TYPE_STREAM, "XGROUP DESTROY", "$n"},
    {TYPE_STREAM, "XGROUP SETID", "$d $i"},
    {ANY_TYPE, "RENAME", "$k"},
    {ANY_TYPE, "RENAME", "$k"},
    {ANY_TYPE, "RENAME", "$h"},
    {ANY_TYPE, "MOVE", "$d"},
    {ANY_TYPE, "MOVE", "$d"},
    {ANY_TYPE, "COPY", "$h DB $d REPLACE"},
    {ANY_TYPE, "COPY", "$k DB $d"},
    {ANY_TYPE, "PEXPIRE", "$t"},
    {ANY_TYPE, "SWAPDB $d $d\nPERSIST", ""},
    {ANY_TYPE, "SWAPDB $d $d\nPERSIST", ""},
    /* These go over `script-max-memory`, and are undone. */
    {ANY_TYPE, "EVAL \"redis.call('COPY', KEYS[1], 'k1', 'REPLACE') redis.call('SETBIT', 'huge', 1e9, 1)\" 1", ""},
    {ANY_TYPE, "EVAL \"redis.call('RENAME', KEYS[1], 'gone') redis.call('SETBIT', 'huge', 1e9, 1)\" 1", ""},
};

static const change *change_for(generator *random, int type, bool is_gentle) {
    bool is_rare = !is_gentle && one_in(random, 6);
    for (;;) {
        const change *each = is_rare ? &upheavals[random_below(random, COUNT_OF(upheavals))]
                                     : &edits[random_below(random, COUNT_OF(edits))];
        if (each->type == type || each->type == ANY_TYPE) return each;
    }
}

static size_t count_of(const entry *value) {
    return value->type == TYPE_STREAM ? stream_of(value)->length : collection_count(value);
}

/* Returns whether the syncing node held a part of the value, but not all. */
static bool change_a_value(cluster *c, generator *random, int syncing, bool is_gentle) {
    int database = (int)random_below(random, WORKLOAD_DATABASES);
    const entry *chosen = store_random_entry(cluster_node(c, PRIMARY)->store, database);
    if (!chosen) return false;
    store *loading = cluster_node(c, syncing)->dataset.loading;
    const entry *part = loading ? store_locate(loading, database, entry_key(chosen)).entry : NULL;
    bool is_partial = part && part->type != TYPE_STRING && part->type == chosen->type &&
                      count_of(part) + WORKLOAD_MEMBERS / 10 < count_of(chosen);

    const change *change = change_for(random, entry_dictionary_id(chosen) < 0 ? chosen->type : TYPE_STRING, is_gentle);
    buffer lines = {0};
    buffer_print(&lines, "SELECT %d\n", database);
    workload_expand(&lines, random, change->head);
    buffer_print(&lines, " %.*s ", SLICE_QUOTE(entry_key(chosen)));
    workload_expand(&lines, random, change->tail);
    const char *reply = cluster_run(c, PRIMARY, "%s", buffer_text(&lines));
    EXPECT(!starts_with(reply, "-ERR unknown") && !starts_with(reply, "-ERR wrong"));
    buffer_free(&lines);
    return is_partial;
}

static bool is_following(const cluster *c, int node) { return cluster_receiver(c, node)->state == FOLLOWING; }

/* With an odd seed the source is itself a replica. The changes stop with the sync, so that none can hide a fault. */
START_TEST(values_that_change_while_sent_in_pieces_arrive_whole) {
    generator random = SEEDED_GENERATOR;
    int source = _i % 2 ? REPLICA(0) : PRIMARY, syncing = source + 1;
    cluster *c = cluster_start(.replicas = source, .flags = "--script-max-memory 16mb", .seed = random_next(&random));
    for (int i = 0; i < VALUE_COUNT; i++) {
        const char *reply =
            cluster_run(c, PRIMARY, "SELECT %d\n%s k%d 0 %d", (int)random_below(&random, WORKLOAD_DATABASES),
                        fillers[i], i, WORKLOAD_MEMBERS - 1);
        ck_assert_str_eq(reply, "(nil)");
    }
    cluster_settle(c);
    *cluster_route(c, source, syncing) = (route){.delay_us = 2000, .capacity_bytes = 32 * KIB};
    cluster_boot(c, syncing, source);

    int overlaps = 0;
    for (int i = 0; i < COMMAND_BUDGET && !is_following(c, syncing); i++) {
        /* Upheavals wait for the first overlap, or they might leave nothing large. */
        overlaps += change_a_value(c, &random, syncing, !overlaps);
        if (one_in(&random, 2)) cluster_advance_ms(c, 1);
    }
    cluster_expect_same_data(c);
    ck_assert_int_gt(overlaps, 0);
    /* A replica that finds its data wrong syncs anew. */
    ck_assert_uint_eq(cluster_node(c, source)->stream->full_syncs, 1);
    cluster_stop(c);
}
END_TEST

START_TEST(compressed_values_arrive_whole_while_dictionaries_come_and_go) {
    generator random = SEEDED_GENERATOR;
    int source = _i % 2 ? REPLICA(0) : PRIMARY, syncing = source + 1;
    cluster *c = cluster_start(.replicas = source, .flags = "--script-max-memory 2mb", .seed = random_next(&random),
                               .compresses = true);
    compressing_begin(c, PRIMARY);
    for (int i = 0; i < WORKLOAD_DATABASES * WORKLOAD_KEYS; i++)
        cluster_run(c, PRIMARY, "SELECT %d\nSET k%d #%d", i / WORKLOAD_KEYS, i % WORKLOAD_KEYS, i % 40 ? 3000 : 250000);
    for (int i = 0; i < 600; i++) {
        int key = i < 60 ? i / 2 : 30 + i % 2; /* thirty small hashes, and two that take several chunks */
        cluster_run(c, PRIMARY, "HSET h%d " WORKLOAD_MEMBER_FORMAT " #3000", key, i);
    }
    cluster_settle(c);
    *cluster_route(c, source, syncing) = (route){.delay_us = 2000, .capacity_bytes = 8 * KIB};
    cluster_boot(c, syncing, source);

    int overlaps = 0;
    for (int i = 0; i < COMPRESSED_COMMAND_BUDGET && !is_following(c, syncing); i++) {
        const store *loading = cluster_node(c, syncing)->dataset.loading;
        overlaps += loading && store_compressed_totals(loading).values;
        if (overlaps && one_in(&random, 30)) compressing_disturb(c, PRIMARY, &random);
        change_a_value(c, &random, syncing, !overlaps);
        cluster_advance_ms(c, 1);
    }
    *cluster_route(c, source, syncing) = (route){0};
    cluster_expect_same_data(c);
    ck_assert_int_gt(overlaps, 0);
    ck_assert_uint_eq(cluster_node(c, source)->stream->full_syncs, 1);
    cluster_stop(c);
}
END_TEST

/* The copy lies in an earlier database, so it is sent first, and each COPY sets it back to where its source is. */
START_TEST(a_sync_ends_although_an_unsent_value_is_copied_again_and_again) {
    int source = _i % 2 ? REPLICA(0) : PRIMARY, syncing = source + 1;
    cluster *c = cluster_start(.replicas = source, .seed = (uint64_t)_i);
    cluster_run(c, PRIMARY, "SELECT 1\n%s large 0 %d", fillers[1 + _i % (VALUE_COUNT - 1)], WORKLOAD_MEMBERS - 1);
    cluster_settle(c);
    *cluster_route(c, source, syncing) = (route){.delay_us = 2000, .capacity_bytes = 32 * KIB};
    cluster_boot(c, syncing, source);
    for (int i = 0; !is_following(c, syncing); i++) {
        ck_assert_int_lt(i, COMMAND_BUDGET);
        ck_assert_str_eq(cluster_run(c, PRIMARY, "SELECT 1\nCOPY large copy DB 0 REPLACE"), "1");
        cluster_advance_ms(c, 1);
    }
    cluster_expect_same_data(c);
    ck_assert_uint_eq(cluster_node(c, source)->stream->full_syncs, 1);
    cluster_stop(c);
}
END_TEST

SEEDED_SUITE("simulation/pieces", 20, values_that_change_while_sent_in_pieces_arrive_whole,
             compressed_values_arrive_whole_while_dictionaries_come_and_go,
             a_sync_ends_although_an_unsent_value_is_copied_again_and_again)
