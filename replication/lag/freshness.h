/* How old a node's data may be.
 *
 * The primary stamps each batch and heartbeat with a time at which it had written nothing beyond that offset: it
 * vouches for the stream up to that time. A replica that has applied the frame vouches for the same time, and its
 * staleness is the age of that.
 *
 * The replica cannot read the primary's clock, so it keeps an upper bound on how far that is ahead of its own, from the
 * quickest round trips of each hop. So a slow link can only add to an age, and wall clocks play no part. */
#pragma once

#include "common/clock.h"

typedef struct freshness {
    int64_t vouched_us;   /* on the primary's clock; 0 if the node has never vouched for anything */
    int64_t most_lead_us; /* the most by which that clock is ahead of the local one */
    int64_t read_us;      /* when that was last learned, on the local clock */
} freshness;

/* The latest that it can be on the primary's clock. */
static inline int64_t freshness_now_us(const freshness *freshness, const cluster_clock *clock) {
    return clock->local_us + freshness->most_lead_us;
}

/* Takes the first bound of a link. */
static inline void freshness_set_lead(freshness *freshness, const cluster_clock *clock, int64_t most_lead_us) {
    freshness->most_lead_us = most_lead_us;
    freshness->read_us = clock->local_us;
}

/* Takes each further reading, and keeps the tighter bound. Clocks are taken to drift by at most a thousandth. A reading
 * that lies wholly above the old bound refutes it: a replica further up has corrected a clock that it had guessed. */
static inline void freshness_refine_lead(freshness *freshness, const cluster_clock *clock, int64_t least_lead_us,
                                         int64_t most_lead_us) {
    int64_t old_lead_us = freshness->most_lead_us + (clock->local_us - freshness->read_us + 999) / 1000;
    freshness_set_lead(freshness, clock, least_lead_us > old_lead_us ? most_lead_us : MIN(most_lead_us, old_lead_us));
}

/* Comes before the first bound from another primary, or from one that has restarted. Its clock may be behind the last
 * one's, which must not make the data any younger. */
static inline void freshness_change_primary(freshness *freshness, int64_t most_lead_us) {
    int64_t setback_us = MAX(0, freshness->most_lead_us - most_lead_us);
    if (freshness->vouched_us) freshness->vouched_us = MAX(1, freshness->vouched_us - setback_us);
}
