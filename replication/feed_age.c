/* The part of the feed that tells how old its stream and its data are. freshness.h has the idea. */
#include "replication/sender.h"

/* So a heartbeat or two may be late before a sound replica passes its staleness bound. */
enum { HEARTBEATS_PER_BOUND = 4 };

int64_t feed_written_us(const feed *feed, uint64_t offset) {
    if (offset >= feed_offset(feed) || timeline_is_empty(&feed->timeline)) return NEVER;
    return timeline_time_us(&feed->timeline, offset);
}

int64_t feed_vouch(feed *feed) {
    if (!feed->is_primary) return feed->freshness.vouched_us;
    const cluster_clock *clock = feed->host.clock;
    freshness_set_lead(&feed->freshness, clock, clock->now.us - clock->local_us);
    if (feed->is_current) feed->freshness.vouched_us = clock->now.us;
    return feed->freshness.vouched_us;
}

void feed_note_vouched(feed *feed, int64_t vouched_us) {
    if (vouched_us <= feed->freshness.vouched_us) return;
    if (feed->freshness.vouched_us) histogram_add(&feed->staleness_peaks_us, (uint64_t)feed_staleness_us(feed), 1);
    feed->freshness.vouched_us = vouched_us;
}

int64_t feed_staleness_us(const feed *feed) {
    if (feed->is_primary) return 0;
    if (!feed->freshness.vouched_us) return feed->host.clock->local_us - feed->created_us;
    return MAX(0, feed_now_us(feed) - feed->freshness.vouched_us);
}

uint32_t feed_wanted_heartbeat_ms(const feed *feed) {
    uint32_t wanted_ms =
        (uint32_t)((feed->host.options->max_staleness_ms + HEARTBEATS_PER_BOUND - 1) / HEARTBEATS_PER_BOUND);
    list_each (each, &feed->senders, sender, node)
        if (each->wanted_heartbeat_ms && (!wanted_ms || each->wanted_heartbeat_ms < wanted_ms))
            wanted_ms = each->wanted_heartbeat_ms;
    return wanted_ms;
}
