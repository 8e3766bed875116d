#include "server/node/page.h"

#include "server/node/node.h"

/* Whatever `hz` is, so that a peak is missed by no more than this. */
enum { SAMPLE_PERIOD_MS = 100 };

static const char *const link_names[] = {
    [REPLICA_STREAMS] = "streaming", [REPLICA_SYNCS] = "syncing", [REPLICA_HAS_LEFT] = "disconnected"};

static replica_state link_state(const receiver *receiver) {
    if (receiver->state == FOLLOWING) return REPLICA_STREAMS;
    return receiver->state == LOADING_SNAPSHOT ? REPLICA_SYNCS : REPLICA_HAS_LEFT;
}

static void take_sample(node *node) {
    const store_counters *counters = &node->store->counters;
    const receiver *receiver = node->role.receiver;
    buffer replicas = {0};
    replica_registry_list(node->stream, &replicas);
    lag_sample sample = {
        .ms = node->clock.local_ms,
        .is_primary = !receiver,
        .history_id = !receiver || receiver->state == FOLLOWING ? node->stream->lineage.histories[0].id : NULL,
        .staleness_us = repl_stream_staleness_us(node->stream),
        .replicas = &replicas,
        .figures = {node->store->used.bytes, node->dispatcher->commands_run, counters->hits, counters->misses,
                    counters->expired_active + counters->expired_lazy + counters->expired_reported, counters->evicted},
    };
    lag_history_add(&node->page.history, &sample);
    buffer_free(&replicas);
}

int64_t page_sample(node *node) {
    lag_page *page = &node->page;
    if (!node->settings->process.http_port) {
        if (page->sample_due_ms) lag_history_free(&page->history);
        page->sample_due_ms = 0;
        return NEVER;
    }
    if (node->clock.local_ms >= page->sample_due_ms) {
        take_sample(node);
        page->sample_due_ms = node->clock.local_ms + SAMPLE_PERIOD_MS;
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

void page_write(const node *node, int64_t seconds, buffer *text) {
    int64_t now_ms = node->clock.local_ms;
    buffer_print(text, "node\t%s\t%" PRId64 "\t%d\t%" PRIu64 "\t%" PRId64 "\n", node->run_id, now_ms,
                 settings_port(node->settings, false), node->stream->lineage.histories[0].term,
                 node->settings->store.maxmemory_bytes);
    if (!node->startup.is_over) buffer_append(text, SLICE("starting\n"));
    if (node->role.receiver)
        buffer_print(text, "follows\t%s\t%s\t%" PRId64 "\n", endpoint_named(&node->role.primary).text,
                     link_names[link_state(node->role.receiver)], repl_stream_staleness_us(node->stream) / 1000);
    write_replicas(node->stream, text);
    lag_history_write(&node->page.history, now_ms / 1000 - seconds + 1, now_ms, text);
}
