/* Takes both samples from the store, the dispatcher and the replicas below. On a primary it passes them to insight.h's
 * modules, and on a replica it reports the reads among them upstream. */
#pragma once

#include "replication/reports/sample_reports.h"
#include "server/insight/request_sample.h"

struct insight;

typedef struct insight_feed {
    request_sample requests;
    sample_reports *reports;
    uint64_t seen_hits, seen_misses; /* the store's counts, when they were last added to the reports */
    uint64_t seen_removals;          /* the store's count, when a report was last made urgent */
    uint64_t received;
} insight_feed;

/* Its module is the insight. */
extern const metric insight_metrics[];

/* `reports` must last until the final command and turn. */
void feed_start(struct insight *insight, sample_reports *reports);

/* Passes the threshold of the sample of keys between the store and the links. It is called in every turn. */
void feed_run(struct insight *insight);
