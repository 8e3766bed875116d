/* The modules with which the cache explains itself, and the two samples that feed them. Only a primary's modules are
 * fed: a replica reports to its primary instead.
 *
 * - The sample of keys (store/key_sample.h) gives every event of a few keys, which is what a simulation needs.
 * - The sample of requests gives a few events of every key, each with the number that it stands for. That estimates
 *   totals better, since it does not matter which of the hottest keys happen to be chosen. */
#pragma once

#include "server/insight/base.h"
#include "server/insight/feed.h"
#include "server/insight/hot_keys.h"
#include "server/insight/misses.h"
#include "server/insight/patterns.h"
#include "server/insight/why.h"

typedef struct insight {
    insight_host host;
    insight_feed feed;
    hot_keys hot_keys;
    misses misses;
    patterns patterns;
    removal_log removals;
} insight;

/* It must not move afterwards, and needs feed_start before any key is used. */
void insight_init(insight *insight, dispatcher *dispatcher, cluster_clock *clock);
void insight_free(insight *insight);

/* Takes an event of the sample of keys, and one of the sample of requests: a hit, a miss or a write. */
void insight_note_key(insight *insight, const key_event *event);
void insight_note_request(insight *insight, const key_event *event);

/* For CONFIG RESETSTAT. */
void insight_reset_statistics(insight *insight);

/* The node has become a replica, or has stopped being one. Its data and its hashes may be new. */
void insight_change_role(insight *insight);

/* Does background work until `until_us`, and returns when there is more. Both are on the local clock. It is called in
 * every turn. */
int64_t insight_run(insight *insight, int64_t until_us);
