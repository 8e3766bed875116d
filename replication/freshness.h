/* How old a node's data may be.
 *
 * The primary stamps each batch and heartbeat with the time up to which it vouches that nothing else was written. A
 * replica that has applied it vouches for the same. The age is taken against the latest that the primary's clock can
 * be, by the quickest round trips of each hop. So a slow link can only add to it, and wall clocks play no part. */
#pragma once

#include "common/clock.h"

typedef struct freshness {
    int64_t vouched_us;   /* on the primary's clock; 0 if the node has never vouched for anything */
    int64_t most_lead_us; /* of that clock over the local one */
    int64_t read_us;      /* when that was last learned, on the local clock */
} freshness;

static inline int64_t freshness_now_us(const freshness *freshness, const cluster_clock *clock) {
    return clock->local_us + freshness->most_lead_us;
}

/* Takes the first bound of a link, and then each further one. Clocks are taken to drift by at most a thousandth. */
static inline void freshness_set_lead(freshness *freshness, const cluster_clock *clock, int64_t most_lead_us) {
    freshness->most_lead_us = most_lead_us;
    freshness->read_us = clock->local_us;
}

static inline void freshness_refine_lead(freshness *freshness, const cluster_clock *clock, int64_t most_lead_us) {
    int64_t drift_us = (clock->local_us - freshness->read_us + 999) / 1000;
    freshness_set_lead(freshness, clock, MIN(most_lead_us, freshness->most_lead_us + drift_us));
}
