/* The store's options and metrics. */
#include <stdio.h>

#include "server/store/store.h"

#define AT(field) offsetof(store_options, field)

static const char *const active_expire_names[] = {
    [EXPIRE_BY_DEADLINE] = "deadline", [EXPIRE_SAMPLED] = "sampled", [EXPIRE_OFF] = "off", NULL};

const option store_option_table[] = {
    {"databases", OPTION_INTEGER, AT(databases), "16", 1, 1 << 24, .flags = OPTION_AT_START_ONLY,
     .help = "The number of databases. A replica needs at least as many as its primary."},
    {"active-expire", OPTION_CHOICE, AT(active_expire), "deadline", .choices = active_expire_names,
     .help = "How a primary finds the dead keys that nobody looks up: at their deadlines, by sampling, or not at all."},
    {"maxmemory", OPTION_SHARE, AT(maxmemory), "0",
     .help = "The limit on the data: a size, or a share of the container's or machine's memory. 0 is no limit."},
    {"maxmemory-policy", OPTION_CHOICE, AT(policy), "noeviction", .choices = eviction_policy_names,
     .help = "Which keys a primary evicts at the limit. With noeviction it refuses writes instead."},
    {"maxmemory-samples", OPTION_INTEGER, AT(samples), "5", 1, 64, .flags = OPTION_IS_CLAMPED,
     .help = "The least number of keys that LRU and LFU look at for each eviction."},
    {"lru-exact", OPTION_BOOLEAN, AT(exact_lru), "no", .flags = OPTION_AT_START_ONLY,
     .help = "Keep the keys in a list by use, at 24 bytes each, which makes allkeys-lru exact."},
    {"lfu-log-factor", OPTION_INTEGER, AT(lfu_log_factor), "10", 0, INT32_MAX,
     .help = "The higher it is, the more uses it takes to raise a key's LFU counter."},
    {"lfu-decay-time", OPTION_INTEGER, AT(lfu_decay_minutes), "1", 0, INT32_MAX,
     .help = "The minutes in which an unused key's LFU counter falls by one. 0 is never."},
    {"value-compression", OPTION_BOOLEAN, AT(compresses_values), "no",
     .help = "Compress strings and long values in hashes with dictionaries that are trained on them. It trades CPU for "
             "memory."},
    {"stream-node-max-entries", OPTION_INTEGER, AT(stream_node_entries), "100", 0, INT64_MAX,
     .help = "The entries in a node of a stream, which is what `~` trims by. 0, or over 1,024, counts as 1,024."},
    {"stream-node-max-bytes", OPTION_BYTES, AT(stream_node_bytes), "4096",
     .help = "The size at which such a node is full. 0, or over 64 KB, counts as 64 KB."},
    {0},
};

static int64_t read_maxmemory(const void *module) { return ((const store *)module)->host.options->maxmemory_bytes; }

static const char *policy_name(const store *store) { return eviction_policy_names[store->host.options->policy]; }

static void write_policy(const void *module, buffer *text) { buffer_print(text, "%s", policy_name(module)); }

static void collect_policy(const void *module, series *series) {
    series_add(series, LABEL_VALUES(policy_name(module)), 1);
}

static int64_t read_expired(const void *module) {
    const store_counters *counters = &((const store *)module)->counters;
    return (int64_t)(counters->expired_active + counters->expired_lazy + counters->expired_reported);
}

static void write_databases(const void *module, buffer *text) {
    const store *store = module;
    for (int i = 0; i < store->database_count; i++) {
        const keyspace *keyspace = store->keyspaces[i];
        if (!keyspace->table.count) continue;
        size_t expiring = keyspace->expiring_count;
        int64_t mean_deadline_ms = expiring ? (int64_t)(keyspace->deadline_sum_ms / expiring) : 0;
        buffer_print(text, "db%d:keys=%zu,expires=%zu,avg_ttl=%" PRId64 ",subexpiry=%zu\r\n", i, keyspace->table.count,
                     expiring, MAX(0, mean_deadline_ms - store->now->ms), keyspace->expiring_hash_count);
    }
}

static void collect_counts(const store *store, series *series, bool only_expiring) {
    for (int i = 0; i < store->database_count; i++) {
        const keyspace *keyspace = store->keyspaces[i];
        if (i && !keyspace->table.count) continue;
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        series_add(series, LABEL_VALUES(number),
                   (int64_t)(only_expiring ? keyspace->expiring_count : keyspace->table.count));
    }
}

static void collect_keys(const void *module, series *series) { collect_counts(module, series, false); }

static void collect_expiring(const void *module, series *series) { collect_counts(module, series, true); }

#define COUNTER(field) METRIC_COUNTER, offsetof(store, counters.field)

const metric store_metrics[] = {
    {"Memory", "maxmemory", METRIC_GAUGE, .read = read_maxmemory, .series = "maxmemory_bytes",
     .help = "The limit on the data, in bytes."},
    {"Memory", "maxmemory_policy", METRIC_TEXT, .write = write_policy, .help = "The eviction policy."},
    {"Memory", NULL, METRIC_FAMILY, .series = "maxmemory_policy", .labels = "policy", .collect = collect_policy,
     .help = "1 for the eviction policy in force."},
    {"Stats", "keyspace_hits", COUNTER(hits), .help = "Reads that found their key."},
    {"Stats", "keyspace_misses", COUNTER(misses), .help = "Reads that did not find their key."},
    {"Stats", "evicted_keys", COUNTER(evicted), .help = "Live keys that this node evicted."},
    {"Stats", "expired_keys", METRIC_GAUGE, .read = read_expired, .series = NO_SERIES,
     .help = "Dead keys that this node reclaimed: the sum of the next three."},
    {"Stats", "expired_keys_active", COUNTER(expired_active), .series = "expired_keys_total{cause=\"active\"}",
     .help =
         "Dead keys reclaimed, by how they were found. `active` is by their deadline, by sampling, or to make room."},
    {"Stats", "expired_keys_lazy", COUNTER(expired_lazy), .series = "expired_keys_total{cause=\"lazy\"}",
     .help = "Dead keys that a command met."},
    {"Stats", "expired_keys_reported", COUNTER(expired_reported), .series = "expired_keys_total{cause=\"reported\"}",
     .help = "Dead keys that a replica reported."},
    {"Stats", NULL, METRIC_HISTOGRAM, offsetof(store, counters.lateness_us), .series = "reclaim_lateness_seconds",
     .bounds_us = DELAY_BOUNDS_US,
     .help = "How long after its deadline each key was reclaimed, unless it was written with a past one."},
    {"Stats", "expired_subkeys", COUNTER(expired_fields), .series = "expired_fields_total",
     .help = "Dead fields of hashes that this node reclaimed."},
    {"Stats", NULL, METRIC_HISTOGRAM, offsetof(store, counters.field_lateness_us),
     .series = "field_reclaim_lateness_seconds", .bounds_us = DELAY_BOUNDS_US,
     .help = "How long after its deadline each field was reclaimed."},
    {"Stats", "expired_reports_rejected", COUNTER(reports_rejected),
     .help = "Reports of keys that were still alive here."},
    {"Stats", "hidden_expired_reads", COUNTER(hidden_reads),
     .help = "Times that this node, as a replica, hid a dead key or met a hash with a dead field."},
    {"Keyspace", "dbN", METRIC_LINES, .write = write_databases,
     .help = "For each database that has keys: how many, how many have a TTL, their mean TTL in milliseconds, "
             "and how many hashes have a field with a TTL."},
    {"Keyspace", NULL, METRIC_FAMILY, .series = "keys", .labels = "db", .collect = collect_keys,
     .help = "The keys in database 0, and in each other that has any."},
    {"Keyspace", NULL, METRIC_FAMILY, .series = "expiring_keys", .labels = "db", .collect = collect_expiring,
     .help = "The keys in each that have a TTL."},
    {0},
};
