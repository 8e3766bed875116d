#include "tests/sim/compressing.h"

enum { FIRST_KEY = 20, SAMPLE_COUNT = 100, DAY_MS = 24 * HOUR_MS };

size_t compressing_count(const cluster *cluster, int node) {
    return store_compressed_totals(cluster_node(cluster, node)->store).values;
}

static void send_samples(caller *caller) {
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        char line[32];
        snprintf(line, sizeof line, "SET k%d #3000", FIRST_KEY + i);
        caller_queue(caller, slice_of(line));
    }
}

void compressing_begin(cluster *cluster, int primary) {
    send_samples(cluster_connect(cluster, primary));
    CLUSTER_AWAIT(cluster, compressing_count(cluster, primary) > 0);
}

static void age_dictionaries(dictionary_set *set) {
    for (int id = 0; id < DICTIONARY_LIMIT; id++)
        if (set->by_id[id]) set->by_id[id]->created_ms -= DAY_MS;
}

void compressing_disturb(cluster *cluster, int node, generator *random) {
    if (!cluster_node(cluster, node)) return;
    caller *caller = cluster_connect(cluster, node);
    if (one_in(random, 4)) {
        caller_queue(caller, SLICE("CONFIG SET value-compression no"));
        return;
    }
    if (one_in(random, 2)) age_dictionaries(&cluster_node(cluster, node)->store->compression.dictionaries);
    caller_queue(caller, SLICE("CONFIG SET value-compression yes"));
    send_samples(caller);
}
