/* Dictionaries are retired by age, which takes a clock that can be moved. */
#include "tests/sim/cluster.h"

enum { KEYS = 1500 };

static const store *store_on(const cluster *c, int node) { return cluster_node(c, node)->store; }

static bool shows(cluster *c, int node, const char *line) {
    return strstr(cluster_run(c, node, "INFO compression"), line);
}

static cluster *start_compressed(void) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--value-compression yes");
    for (int i = 0; i < KEYS; i++)
        cluster_run(c, PRIMARY, "SET user:%d {name:user-%d,biography:%0200d,visits:%d}", i, i, i * 7919, i % 97);
    CLUSTER_AWAIT(c, store_compressed_totals(store_on(c, REPLICA(0))).values == KEYS);
    return c;
}

static void skip_hours(cluster *c, int64_t hours) {
    for (int node = PRIMARY; node <= REPLICA(0); node++) {
        c->machines[node].boot_lead_us += hours * HOUR_MS * 1000;
        c->machines[node].wall_lead_us += hours * HOUR_MS * 1000;
    }
    cluster_advance_ms(c, 3000);
}

static void expect_only_a_new_dictionary(cluster *c) {
    cluster_expect_same_data(c);
    for (int node = PRIMARY; node <= REPLICA(0); node++) {
        const store *store = store_on(c, node);
        ck_assert_int_eq(store->compression.dictionaries.count, 1);
        ck_assert_uint_eq(store_compressed_totals(store).values, KEYS);
        for (int id = 0; id < DICTIONARY_LIMIT; id++)
            if (store->compression.dictionaries.by_id[id])
                ck_assert_int_lt(dictionary_age_ms(store, id), 2 * (int64_t)HOUR_MS);
    }
}

START_TEST(a_dictionary_is_replaced_before_it_is_a_day_old) {
    cluster *c = start_compressed();
    skip_hours(c, 21);
    ck_assert(shows(c, PRIMARY, "compression_trainings:1\r"));
    skip_hours(c, 1);
    ck_assert(shows(c, PRIMARY, "compression_trainings:2\r"));
    skip_hours(c, 1);
    expect_only_a_new_dictionary(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_pause_holds_retirement_back_and_info_shows_that) {
    cluster *c = start_compressed();
    cluster_run(c, PRIMARY, "CLIENT PAUSE %d WRITE", 100 * HOUR_MS);
    uint64_t version = store_on(c, PRIMARY)->compression.version;
    skip_hours(c, 25);
    ck_assert(shows(c, PRIMARY, "overdue:1\r") && shows(c, REPLICA(0), "overdue:1\r"));
    ck_assert_uint_eq(store_on(c, PRIMARY)->compression.version, version);
    ck_assert_uint_eq(store_compressed_totals(store_on(c, PRIMARY)).values, KEYS);

    cluster_run(c, PRIMARY, "CLIENT UNPAUSE");
    cluster_advance_ms(c, 3000);
    expect_only_a_new_dictionary(c);
    ck_assert(shows(c, PRIMARY, "overdue:0\r"));
    cluster_stop(c);
}
END_TEST

SUITE("cluster/dictionary_age", a_dictionary_is_replaced_before_it_is_a_day_old,
      a_pause_holds_retirement_back_and_info_shows_that)
