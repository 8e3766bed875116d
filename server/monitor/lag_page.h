/* What a node tells the lag page (server/monitor/page/): lines of tab-separated fields. No name can hold a tab or a
 * line end. Times are on the local clock, and a link is `streaming`, `syncing` or `disconnected`.
 *
 *     node      run id, now in ms, port, term, maxmemory
 *     starting  (while it loads its files, and has no role yet)
 *     refuses   the missing voters and the way out, in words (while it refuses commands for want of voters)
 *     unsaved   (while it cannot write its state file)
 *     follows   host:port, link, staleness in ms or -1 if it is unknown (on a replica)
 *     replica   name, the replica that it follows if any, link, lag in ms, bytes behind, sync %, resumes, full syncs
 *     mark      ms, and `promoted`, `demoted` or `failover`
 *     figures   ms, bytes of data, and the counts of commands, hits, misses, expired and evicted keys, and µs spent
 *               on compressing
 *     compressed  the plain and the stored bytes of compressed values, the dictionaries' bytes (if it is on, or has
 * any) lags      name (empty for the node's own staleness), first second, each second's highest lag in ms or nothing */
#pragma once

#include "replication/failover/failover.h"
#include "server/dispatch/dispatcher.h"
#include "server/monitor/lag_history.h"
#include "server/store/compression/compressor.h"

typedef struct lag_page_host {
    const failover *failover;
    const dispatcher *dispatcher; /* for its count of commands, and its store */
    const char *run_id;
    const compressor *compressor;
} lag_page_host;

typedef struct lag_page {
    lag_page_host host;
    lag_history history;
    int64_t sample_due_ms;
} lag_page;

static inline lag_page lag_page_make(lag_page_host host, meter *meter) {
    return (lag_page){host, lag_history_make(meter)};
}

static inline void lag_page_free(lag_page *page) { lag_history_free(&page->history); }

/* Keeps the history only while the page is served. Returns when the next sample is due, on the local clock. */
int64_t lag_page_sample(lag_page *page, bool is_served);

/* The present, and so many seconds of the history. `port` is the one that clients use. */
void lag_page_write(const lag_page *page, int port, int64_t seconds, buffer *text);
