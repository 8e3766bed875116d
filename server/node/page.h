/* What a node tells the lag page (server/monitor/page/): lines of tab-separated fields. No name can hold a tab or a
 * line end. Times are on the local clock, and a link is `streaming`, `syncing` or `disconnected`.
 *
 *     node      run id, now in ms, port, term, maxmemory
 *     starting  (while it loads its files, and has no role yet)
 *     follows   host:port, link, staleness in ms (on a replica)
 *     replica   name, the replica that it follows if any, link, lag in ms, bytes behind, sync %, resumes, full syncs
 *     mark      ms, and `promoted`, `demoted` or `failover`
 *     figures   ms, bytes of data, and the counts of commands, hits, misses, expired and evicted keys
 *     lags      name (empty for the node's own staleness), first second, each second's highest lag in ms or nothing */
#pragma once

#include "server/monitor/lag_history.h"

struct node;

typedef struct lag_page {
    lag_history history;
    int64_t sample_due_ms;
} lag_page;

/* Keeps the history while `http-port` is set. Returns when the next sample is due, on the local clock. */
int64_t page_sample(struct node *node);

/* The present, and so many seconds of the history. */
void page_write(const struct node *node, int64_t seconds, buffer *text);
