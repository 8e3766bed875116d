/* The metrics of how stale this node is, and how far behind its replicas are. */
#include "server/monitor/replication_info.h"

#include "replication/failover/failover.h"

static int64_t read_staleness(const void *module) {
    return repl_stream_staleness_us(((const failover *)module)->stream) / 1000;
}

static int64_t read_knows_staleness(const void *module) { return !((const failover *)module)->stream->follows_redis; }

static bool has_staleness(const void *module) { return applies_to_replica(module) && read_knows_staleness(module); }

typedef void replica_sampler(series *series, const char *const *labels, const replica_status *replica);

static void sample_replicas(const failover *failover, series *series, replica_sampler *sample) {
    buffer statuses = {0};
    replica_registry_list(failover->stream, &statuses);
    for (size_t i = 0; i < BUFFER_COUNT(&statuses, replica_status); i++) {
        const replica_status *replica = &BUFFER_ITEMS(&statuses, replica_status)[i];
        sample(series, LABEL_VALUES(replica->name, replica->via), replica);
    }
    buffer_free(&statuses);
}

/* Defines collect_NAME, which adds the value of an expression for each `replica`. */
#define COLLECTOR(name, value)                                                                                         \
    static void sample_##name(series *series, const char *const *labels, const replica_status *replica) {              \
        series_add(series, labels, (int64_t)(value));                                                                  \
    }                                                                                                                  \
    static void collect_##name(const void *module, series *series) { sample_replicas(module, series, sample_##name); }

COLLECTOR(lag, replica->lag_us)
COLLECTOR(behind, replica->behind_bytes)
COLLECTOR(connected, replica->state != REPLICA_HAS_LEFT)
COLLECTOR(syncing, replica->state == REPLICA_SYNCS)
COLLECTOR(progress, replica->sync_percent)
COLLECTOR(resumes, replica->resumes)
COLLECTOR(full_syncs, replica->full_syncs)

static void sample_delays(series *series, const char *const *labels, const replica_status *replica) {
    if (replica->delays_us) series_add_histogram(series, labels, replica->delays_us);
}

static void collect_delays(const void *module, series *series) { sample_replicas(module, series, sample_delays); }

static void collect_peaks(const void *module, series *series) {
    series_add_histogram(series, NULL, &((const failover *)module)->stream->staleness_peaks_us);
}

#define PER_REPLICA(name, collector)                                                                                   \
    "Replication", NULL, METRIC_FAMILY, .series = (name), .labels = "replica,via", .collect = (collector)

const metric lag_metrics[] = {
    {"Replication", "staleness_known", METRIC_GAUGE, .applies = applies_to_replica, .read = read_knows_staleness,
     .help = "On a replica: 0 while its data comes from a Redis or Valkey, which do not say when they wrote. Then "
             "`staleness_ms` is absent."},
    {"Replication", "staleness_ms", METRIC_GAUGE, .applies = has_staleness, .read = read_staleness,
     .series = "staleness_seconds", .per_unit = 1000,
     .help = "On a replica: the age of the newest state that it can vouch for."},
    {"Replication", NULL, METRIC_FAMILY, .applies = applies_to_replica, .series = "staleness_peak_seconds",
     .collect = collect_peaks, .bounds_us = DELAY_BOUNDS_US,
     .help = "On a replica: its staleness each time that news came from the primary."},
    {PER_REPLICA("replica_lag_seconds", collect_lag), .per_unit = 1000000,
     .help = "The age of the oldest write that a replica has not acknowledged. `via` is the replica that it follows, "
             "or empty for this node."},
    {PER_REPLICA("replica_behind_bytes", collect_behind),
     .help = "The bytes of the stream that a replica has not acknowledged."},
    {PER_REPLICA("replica_connected", collect_connected),
     .help = "1 while a replica has a link, and 0 for five minutes after it has left."},
    {PER_REPLICA("replica_syncing", collect_syncing), .help = "1 during a replica's full sync."},
    {PER_REPLICA("replica_sync_progress_ratio", collect_progress), .per_unit = 100,
     .help = "The share of the keys that its full sync has sent; 1 once it streams."},
    {PER_REPLICA("replica_resumes_total", collect_resumes), .help = "Times that a replica resumed from the backlog."},
    {PER_REPLICA("replica_full_syncs_total", collect_full_syncs), .help = "Full syncs that a replica began."},
    {PER_REPLICA("replica_delay_seconds", collect_delays), .bounds_us = DELAY_BOUNDS_US,
     .help = "For each acknowledgement by a replica of this node: the age of the oldest write in it."},
    {0},
};
