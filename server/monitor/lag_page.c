/* Samples the node and its replicas, and writes the data that the lag page polls. */
#include "server/monitor/lag_page.h"

/* Independent of `hz`, so that a peak is missed by no more than this. */
enum { SAMPLE_PERIOD_MS = 100 };

static const char *const link_names[] = {
    [REPLICA_STREAMS] = "streaming", [REPLICA_SYNCS] = "syncing", [REPLICA_HAS_LEFT] = "disconnected"};

static replica_state link_state(const receiver *receiver) {
    if (receiver->state == FOLLOWING) return REPLICA_STREAMS;
    return receiver->state == LOADING_SNAPSHOT ? REPLICA_SYNCS : REPLICA_HAS_LEFT;
}

/* Negative if it is unknown. */
static int64_t staleness_ms(const repl_stream *stream) {
    return stream->follows_redis ? -1 : repl_stream_staleness_us(stream) / 1000;
}

static void take_sample(lag_page *page) {
    const failover *failover = page->host.failover;
    const store_counters *counters = &page->host.dispatcher->store->counters;
    const receiver *receiver = failover->receiver;
    buffer replicas = {0};
    replica_registry_list(failover->stream, &replicas);
    lag_sample sample = {
        .ms = failover->clock->local_ms,
        .is_primary = !receiver,
        .history_id = !receiver || receiver->state == FOLLOWING ? failover->stream->lineage.histories[0].id : NULL,
        .staleness_us = failover->stream->follows_redis ? -1 : repl_stream_staleness_us(failover->stream),
        .replicas = &replicas,
        .figures = {page->host.dispatcher->store->used.bytes, page->host.dispatcher->commands_run, counters->hits,
                    counters->misses, counters->expired_active + counters->expired_lazy + counters->expired_reported,
                    counters->evicted, page->host.compressor->spent_us},
    };
    lag_history_add(&page->history, &sample);
    buffer_free(&replicas);
}

int64_t lag_page_sample(lag_page *page, bool is_served) {
    int64_t now_ms = page->host.failover->clock->local_ms;
    if (!is_served) {
        if (page->sample_due_ms) lag_history_free(&page->history);
        page->sample_due_ms = 0;
        return NEVER;
    }
    if (now_ms >= page->sample_due_ms) {
        take_sample(page);
        page->sample_due_ms = now_ms + SAMPLE_PERIOD_MS;
    }
    return page->sample_due_ms;
}

static void write_replicas(const repl_stream *stream, buffer *text) {
    buffer replicas = {0};
    replica_registry_list(stream, &replicas);
    for (size_t i = 0; i < BUFFER_COUNT(&replicas, replica_status); i++) {
        const replica_status *each = &BUFFER_ITEMS(&replicas, replica_status)[i];
        buffer_print(text, "replica\t%s\t%s\t%s\t%" PRId64 "\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu64 "\t%" PRIu64 "\n",
                     each->name, each->via, link_names[each->state], each->lag_us / 1000, each->behind_bytes,
                     each->sync_percent, each->resumes, each->full_syncs);
    }
    buffer_free(&replicas);
}

static void write_compression(const store *store, buffer *text) {
    if (!store->host.options->compresses_values && !store->compression.dictionaries.count) return;
    compressed_totals totals = store_compressed_totals(store);
    buffer_print(text, "compressed\t%zu\t%zu\t%zu\n", totals.plain_bytes, totals.stored_bytes,
                 store->compression.dictionary_memory.bytes);
}

void lag_page_write(const lag_page *page, int port, int64_t seconds, buffer *text) {
    const failover *failover = page->host.failover;
    int64_t now_ms = failover->clock->local_ms;
    buffer_print(text, "node\t%s\t%" PRId64 "\t%d\t%" PRIu64 "\t%" PRId64 "\n", page->host.run_id, now_ms, port,
                 failover->stream->lineage.histories[0].term,
                 page->host.dispatcher->store->host.options->maxmemory_bytes);
    if (!failover->has_started) buffer_append(text, SLICE("starting\n"));
    if (failover->missing.count) buffer_print(text, "refuses\t%s\n", missing_voters_text(&failover->missing));
    if (failover->saver.has_failed) buffer_append(text, SLICE("unsaved\n"));
    if (failover->receiver)
        buffer_print(text, "follows\t%s\t%s\t%" PRId64 "\n", endpoint_named(&failover->primary).text,
                     link_names[link_state(failover->receiver)], staleness_ms(failover->stream));
    write_compression(page->host.dispatcher->store, text);
    write_replicas(failover->stream, text);
    lag_history_write(&page->history, now_ms / 1000 - seconds + 1, now_ms, text);
}
