/* Fresh reads, a case at a time. linearizability_test.c has them under random faults. */
#include "tests/sim/group.h"

#define TIMED_OUT "-MASTERDOWN No primary has confirmed"

enum { FIRST = REPLICA(0), SECOND = REPLICA(1), SPARE = REPLICA(2), DELAY_MS = 20 };

static caller *connect_fresh(cluster *c, int node) {
    caller *reader = cluster_connect(c, node);
    caller_queue(reader, SLICE("LAPSE READS FRESH"));
    ck_assert_str_eq(cluster_await_reply(c, reader), "OK");
    return reader;
}

static const char *call_on(cluster *c, caller *caller, const char *line) {
    caller_queue(caller, slice_of(line));
    return cluster_await_reply(c, caller);
}

static void expect_start(const char *reply, const char *start) {
    ck_assert_msg(starts_with(reply, start), "%s", reply);
}

static void expect_silence(cluster *c, caller *caller, const char *line) {
    caller_queue(caller, slice_of(line));
    cluster_advance_ms(c, 300);
    ck_assert(!caller->input.length && !caller->has_ended);
}

static void delay_routes(cluster *c, int nodes) {
    for (int one = 0; one < nodes; one++)
        for (int other = 0; other < one; other++) cluster_route(c, one, other)->delay_us = 1000 * DELAY_MS;
}

static int64_t count_round_trips(cluster *c, int node) {
    caller *reader = connect_fresh(c, node);
    int64_t since_us = c->network.now_us;
    ck_assert_str_eq(call_on(c, reader, "GET first"), "1");
    return (c->network.now_us - since_us) / (2000 * DELAY_MS);
}

static cluster *start_voters(int replicas) {
    sentinel unused;
    return start_group(replicas, &unused);
}

START_TEST(every_kind_of_read_sees_the_last_write_through_a_chain) {
    cluster *c = cluster_start(.replicas = 2);
    cluster_follow(c, SECOND, FIRST);
    cluster_settle(c);
    delay_routes(c, 3);
    caller *reader = connect_fresh(c, SECOND);
    cluster_run(c, PRIMARY, "SET k 1");
    ck_assert_str_eq(cluster_run(c, SECOND, "GET k"), "(nil)");
    ck_assert_str_eq(call_on(c, reader, "GET k"), "1");
    cluster_run(c, PRIMARY, "SET k 2");
    ck_assert_str_eq(call_on(c, reader, "EVAL \"return redis.call('GET', 'k')\" 0"), "2");
    call_on(c, reader, "MULTI");
    call_on(c, reader, "GET k");
    cluster_run(c, PRIMARY, "SET k 3");
    ck_assert_str_eq(call_on(c, reader, "EXEC"), "[3]");
    char exists[64];
    snprintf(exists, sizeof exists, "SCRIPT EXISTS %s", cluster_run(c, PRIMARY, "SCRIPT LOAD 'return 1'"));
    ck_assert_str_eq(call_on(c, reader, exists), "[1]");
    cluster_stop(c);
}
END_TEST

START_TEST(a_read_takes_one_round_trip_and_one_more_for_a_voter_to_confirm) {
    cluster *c = start_voters(3);
    delay_routes(c, 4);
    cluster_advance_ms(c, 1000);
    for (int node = PRIMARY; node <= SPARE; node++)
        ck_assert_int_eq(count_round_trips(c, node), is_voter(c, node, PRIMARY) ? 1 : 2);
    cluster_run(c, PRIMARY, "CONFIG SET write-acks off");
    ck_assert_int_eq(count_round_trips(c, PRIMARY), 0);
    for (int node = FIRST; node <= SPARE; node++) ck_assert_int_eq(count_round_trips(c, node), 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_round_serves_the_reads_that_came_before_it_and_no_others) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--replica-reads fresh");
    delay_routes(c, 2);
    caller *readers[20];
    for (size_t i = 0; i < COUNT_OF(readers); i++) readers[i] = connect_fresh(c, FIRST);
    caller_queue(cluster_connect(c, FIRST), SLICE("GET k"));
    cluster_advance_ms(c, DELAY_MS);
    for (size_t i = 0; i < 3 * COUNT_OF(readers); i++) caller_queue(readers[i / 3], SLICE("GET k"));
    cluster_advance_ms(c, 2 * DELAY_MS + DELAY_MS / 2); /* the second round's answer is on its way */
    cluster_run(c, PRIMARY, "SET k new");
    caller_queue(readers[0], SLICE("GET k"));
    for (size_t i = 0; i < 3 * COUNT_OF(readers); i++)
        ck_assert_str_eq(cluster_await_reply(c, readers[i / 3]), "(nil)");
    ck_assert_str_eq(cluster_await_reply(c, readers[0]), "new");
    ck_assert_uint_eq(cluster_node(c, FIRST)->read_index.begun, 3);
    cluster_stop(c);
}
END_TEST

START_TEST(a_reply_waits_until_what_it_saw_is_safe) {
    cluster *c = start_voters(2);
    cluster_give_disk(c, SPARE);
    cluster_boot(c, SPARE, PRIMARY);
    cluster_run(c, SPARE, "CONFIG SET replica-priority 0");
    cluster_settle(c);
    for (int node = PRIMARY; node <= SPARE; node += SPARE) {
        caller *reader = connect_fresh(c, node), *writer = cluster_connect(c, PRIMARY);
        cluster_route(c, PRIMARY, FIRST)->delay_us = cluster_route(c, PRIMARY, SECOND)->delay_us = 1000 * DELAY_MS;
        caller_queue(reader, SLICE("GET unsafe"));
        cluster_advance_ms(c, DELAY_MS + DELAY_MS / 2); /* the confirmations are on their way */
        cluster_route(c, PRIMARY, FIRST)->deaf_machines = 1U << FIRST;
        cluster_route(c, PRIMARY, SECOND)->deaf_machines = 1U << SECOND;
        expect_silence(c, writer, "INCR unsafe");
        ck_assert_uint_eq(cluster_node(c, node)->clients->fresh.served, 1);
        ck_assert_uint_eq(reader->input.length, 0);
        cluster_heal(c);
        ck_assert_str_eq(cluster_await_reply(c, reader), cluster_await_reply(c, writer));
    }
    cluster_stop(c);
}
END_TEST

/* It is asked before it has missed its voters. */
START_TEST(a_deposed_primary_and_its_replica_show_nothing) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_boot(c, SPARE, PRIMARY);
    cluster_settle(c);
    caller *readers[] = {connect_fresh(c, PRIMARY), connect_fresh(c, SPARE)}, *writer = connect_fresh(c, PRIMARY);
    caller *transaction = connect_fresh(c, SPARE);
    call_on(c, transaction, "MULTI");
    call_on(c, transaction, "GET first");
    cluster_cut(c, PRIMARY, FIRST);
    cluster_cut(c, PRIMARY, SECOND);
    sentinel_order(&sentinel, FIRST, NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, FIRST));
    ck_assert_str_eq(ask(c, FIRST, "DEL first"), "1");

    ck_assert_str_eq(cluster_run(c, PRIMARY, "SET first 2 NX"), "(nil)");
    caller_queue(writer, SLICE("SET first 2 NX"));
    caller_queue(transaction, SLICE("EXEC"));
    for (size_t i = 0; i < 4; i++) caller_queue(readers[i / 2], SLICE("GET first"));
    int64_t since_us = c->network.now_us;
    for (size_t i = 0; i < 4; i++) expect_start(cluster_await_reply(c, readers[i / 2]), TIMED_OUT);
    ck_assert_int_eq((c->network.now_us - since_us) / 1000000, 5);
    expect_start(cluster_await_reply(c, transaction), "-EXECABORT Transaction discarded because of: MASTERDOWN");
    ck_assert_str_eq(cluster_await_reply(c, writer), "(closed)");
    ck_assert_str_eq(call_on(c, readers[1], "PING"), "PONG");
    cluster_stop(c);
}
END_TEST

START_TEST(reads_wait_through_a_switch) {
    cluster *c = start_voters(3);
    delay_routes(c, 4);
    caller *readers[4];
    for (int node = PRIMARY; node <= SPARE; node++) readers[node] = connect_fresh(c, node);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "FAILOVER"), "OK");
    for (int i = 0; i < 20; i++) {
        for (int node = PRIMARY; node <= SPARE; node++)
            caller_queue(readers[node], i % 2 ? SLICE("GET first") : SLICE("EVAL_RO \"return '1'\" 0"));
        for (int node = PRIMARY; node <= SPARE; node++) ck_assert_str_eq(cluster_await_reply(c, readers[node]), "1");
    }
    ck_assert_ptr_nonnull(cluster_receiver(c, PRIMARY));
    cluster_stop(c);
}
END_TEST

START_TEST(a_connection_to_the_old_primary_goes_on_reading_fresh) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--replica-writes forward");
    caller *older = cluster_connect(c, PRIMARY);
    ck_assert_str_eq(call_on(c, older, "FAILOVER"), "OK");
    CLUSTER_AWAIT(c, follows(c, PRIMARY, FIRST));
    delay_routes(c, 2);
    cluster_run(c, FIRST, "SET k new");
    ck_assert_str_eq(ask(c, PRIMARY, "GET k"), "(nil)");
    ck_assert_str_eq(call_on(c, older, "GET k"), "new");
    call_on(c, older, "RESET");
    ck_assert_str_eq(call_on(c, older, "LAPSE READS"), "fresh");
    cluster_stop(c);
}
END_TEST

static void downgrade(cluster *c, int node) {
    cluster_node(c, node)->stream->feature_level = 2;
    for (int other = PRIMARY; other <= SECOND; other++) cluster_reset(c, node, other);
    cluster_advance_ms(c, 1000);
}

START_TEST(voters_of_an_older_release_confirm_by_acknowledging) {
    cluster *c = start_voters(2);
    downgrade(c, FIRST);
    downgrade(c, SECOND);
    caller *reader = connect_fresh(c, PRIMARY);
    ck_assert_str_eq(call_on(c, reader, "GET first"), "1");
    list_each (each, &cluster_node(c, PRIMARY)->stream->senders, sender, node) ck_assert(!each->reads.asked_round);
    cluster_cut(c, PRIMARY, FIRST);
    cluster_cut(c, PRIMARY, SECOND);
    expect_start(call_on(c, reader, "GET first"), TIMED_OUT);
    cluster_heal(c);
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(an_older_primary_is_named_as_the_cause_down_a_chain) {
    cluster *c = cluster_start(.replicas = 2, .flags = "--replica-reads fresh");
    cluster_follow(c, SECOND, FIRST);
    downgrade(c, PRIMARY);
    for (int node = FIRST; node <= SECOND; node++)
        expect_start(cluster_run(c, node, "GET k"), "-ERR A node that this one follows runs an older release");
    ck_assert_str_eq(cluster_run(c, SECOND, "LAPSE READS LOCAL\nGET k"), "(nil)");
    cluster_stop(c);
}
END_TEST

SUITE("fresh_reads", every_kind_of_read_sees_the_last_write_through_a_chain,
      a_read_takes_one_round_trip_and_one_more_for_a_voter_to_confirm,
      a_round_serves_the_reads_that_came_before_it_and_no_others, a_reply_waits_until_what_it_saw_is_safe,
      a_deposed_primary_and_its_replica_show_nothing, reads_wait_through_a_switch,
      a_connection_to_the_old_primary_goes_on_reading_fresh, voters_of_an_older_release_confirm_by_acknowledging,
      an_older_primary_is_named_as_the_cause_down_a_chain)
