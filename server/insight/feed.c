#include "server/insight/feed.h"

#include "server/insight/insight.h"

static void report(insight *insight, const key_event *event, unsigned origin) {
    if (event->kind != SAMPLED_HIT && event->kind != SAMPLED_MISS) return;
    sampled_read read = {event->database, event->key, origin | (event->kind == SAMPLED_MISS ? READ_MISSED : 0),
                         event->count, event->traffic_bytes};
    sample_reports_add(insight->feed.reports, &read, event->hash);
}

static void take_key(insight *insight, const key_event *event) {
    if (store_is_replica(insight->host.store))
        report(insight, event, 0);
    else
        insight_note_key(insight, event);
}

/* A replica ranks its own hot keys too, for OBJECT FREQ. */
static void take_request(void *context, const key_event *event) {
    insight *insight = context;
    hot_keys_note(&insight->hot_keys, event);
    if (store_is_replica(insight->host.store))
        report(insight, event, READ_FROM_REQUESTS);
    else
        insight_note_request(insight, event);
}

static void note_sampled_key(void *context, const key_ref *key, key_event_kind kind) {
    key_event event = key_event_of(key, kind, 1);
    take_key(context, &event);
}

static void note_call(void *context, const call *call, size_t reply_bytes) {
    request_sample_note(&((insight *)context)->feed.requests, call, reply_bytes);
}

static double count_requests(void *context, int database, slice key) {
    return hot_keys_requests(&((insight *)context)->hot_keys, database, key);
}

static void add_totals(insight *insight, uint64_t reads, uint64_t misses) {
    sample_reports *reports = insight->feed.reports;
    if (!store_is_replica(insight->host.store)) {
        insight->host.replica_reads += reads;
        insight->host.replica_misses += misses;
    } else if (reports->threshold) {
        reports->reads += reads;
        reports->misses += misses;
    }
}

/* The replica may have had an older threshold, or another secret, so each key is ranked again. */
static void take_report(void *context, const Wire__SampleReport *report) {
    insight *insight = context;
    store *store = insight->host.store;
    add_totals(insight, report->reads, report->misses);
    insight->feed.received += report->n_kinds;
    slice keys = slice_of_field(report->keys->keys);
    for (size_t i = 0; i < report->n_kinds; i++) {
        sampled_read read = sample_report_read(report, i, &keys);
        key_ref found = store_locate(store, read.database, read.key.length ? read.key : SLICE(""));
        key_event event = key_event_of(&found, read.kind & READ_MISSED ? SAMPLED_MISS : SAMPLED_HIT, read.count);
        event.traffic_bytes = read.traffic_bytes;
        if (read.kind & READ_FROM_REQUESTS)
            take_request(insight, &event);
        else if (key_sample_has(&store->sample, found.hash))
            take_key(insight, &event);
    }
}

void feed_start(insight *insight, sample_reports *reports) {
    insight_host *host = &insight->host;
    insight->feed = (insight_feed){{host, take_request, insight, {~host->store->host.seed}, .interval = 1}, reports};
    host->store->sample.note = note_sampled_key;
    host->dispatcher->sample = (call_sample){1, note_call, count_requests, insight};
    reports->take = take_report;
    reports->context = insight;
    reports->rows.meter = reports->keys.meter = &host->store->host.account->links;
}

/* CONFIG RESETSTAT may have lowered the total. */
static uint64_t growth(uint64_t *seen, uint64_t total) {
    uint64_t added = total - MIN(total, *seen);
    *seen = total;
    return added;
}

/* The primary sees its writes at once, and simulates reads when they are reported, all at one time. That is too coarse
 * if the removals or the reads of one report reach a good part of the keys, as in a small and busy cache. */
static void hurry_report(insight_feed *feed, const store *store) {
    enum { REMOVED_PARTS = 64, READ_PARTS = 8 };
    sample_reports *reports = feed->reports;
    if (!reports->reads) return;
    size_t keys = store_total_key_count(store);
    uint64_t removed = store->journal.noted_removals - feed->seen_removals;
    if (removed > keys / REMOVED_PARTS) {
        feed->seen_removals += removed;
        reports->urgency = SEND_NOW;
    } else if (reports->reads > keys / READ_PARTS) {
        reports->urgency = MAX(reports->urgency, SEND_SOON);
    }
}

void feed_run(insight *insight) {
    insight_feed *feed = &insight->feed;
    store *store = insight->host.store;
    request_sample_follow_load(&feed->requests);
    uint64_t hits = growth(&feed->seen_hits, store->counters.hits);
    uint64_t misses = growth(&feed->seen_misses, store->counters.misses);
    if (store_is_replica(store)) {
        store->sample.threshold = feed->reports->threshold;
        add_totals(insight, hits + misses, misses);
        hurry_report(feed, store);
    } else {
        feed->reports->threshold = store->sample.threshold;
    }
}

static int64_t read_memory(const void *module) { return (int64_t)((const insight *)module)->host.memory.bytes; }

static int64_t read_interval(const void *module) { return ((const insight *)module)->feed.requests.interval; }

static int64_t read_dropped(const void *module) { return (int64_t)((const insight *)module)->feed.reports->dropped; }

const metric insight_metrics[] = {
    {"Memory", "mem_insight", METRIC_GAUGE, .read = read_memory, .series = "insight_memory_bytes",
     .help = "What the commands that [explain the cache](explaining.md) keep, on top of `maxmemory`."},
    {"Stats", "request_sample_interval", METRIC_GAUGE, .read = read_interval,
     .help = "Hot keys, and the hits and misses of patterns, now come from one in this many requests to this node."},
    {"Stats", "replica_samples_received", METRIC_COUNTER, offsetof(insight, feed.received),
     .help = "Sampled reads that its replicas reported to it. Those of one key in one report count once."},
    {"Stats", "replica_samples_dropped", METRIC_GAUGE, .read = read_dropped, .series = "replica_samples_dropped_total",
     .help = "Sampled reads that this node could not report since its start, for a slow link or a long key."},
    {0},
};
