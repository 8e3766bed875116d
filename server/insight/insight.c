#include "server/insight/insight.h"

void insight_note_key(insight *insight, const key_event *event) {
    misses_note_key(&insight->misses, event);
    patterns_note_key(&insight->patterns, event);
}

void insight_note_request(insight *insight, const key_event *event) {
    patterns_note_request(&insight->patterns, event);
}

static void note_flush(void *context, int database) {
    insight *insight = context;
    if (store_is_replica(insight->host.store)) return;
    misses_note_flush(&insight->misses, database);
    patterns_note_flush(&insight->patterns, database);
}

void insight_reset_statistics(insight *insight) {
    misses_reset_statistics(&insight->misses);
    insight->host.replica_reads = insight->host.replica_misses = 0;
    patterns_reset_statistics(&insight->patterns);
    hot_keys_reset(&insight->hot_keys);
}

void insight_change_role(insight *insight) {
    sample_reports_stop(insight->feed.reports);
    hot_keys_reset(&insight->hot_keys);
    misses_restart(&insight->misses);
    insight->host.store->sample.threshold = store_is_replica(insight->host.store) ? 0 : UINT64_MAX;
    patterns_clear(&insight->patterns);
}

int64_t insight_run(insight *insight, int64_t until_us) {
    feed_run(insight);
    if (store_is_replica(insight->host.store)) return NEVER;
    misses_run(&insight->misses);
    return patterns_run(&insight->patterns, until_us);
}

void insight_init(insight *insight, dispatcher *dispatcher, cluster_clock *clock) {
    insight->host = (insight_host){dispatcher->store, dispatcher, clock};
    removal_log_init(&insight->removals, &insight->host);
    dispatcher->store->sample = (key_sample){UINT64_MAX, .note_flush = note_flush, .context = insight};
    hot_keys_init(&insight->hot_keys, &insight->host);
    misses_init(&insight->misses, &insight->host);
    patterns_init(&insight->patterns, &insight->host);
}

void insight_free(insight *insight) {
    hot_keys_reset(&insight->hot_keys);
    misses_free(&insight->misses);
    removal_log_free(&insight->removals);
    insight->host.store->sample = (key_sample){0};
    patterns_clear(&insight->patterns);
}
