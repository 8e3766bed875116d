#include "server/node/lag.h"

#include "server/node/node.h"

int64_t lag_fresh_until_ms(const node *node) {
    int64_t bound_ms = node->settings->replication.max_staleness_ms;
    if (!bound_ms || !node->role.receiver) return NEVER;
    if (!node->feed->freshness.vouched_us) return 0;
    return (node->clock.now.us - feed_staleness_us(node->feed)) / 1000 + bound_ms;
}

static bool is_replica(const void *module) { return ((const node *)module)->role.receiver; }

static int64_t read_staleness(const void *module) { return feed_staleness_us(((const node *)module)->feed) / 1000; }

const metric lag_metrics[] = {
    {"Replication", "staleness_ms", METRIC_GAUGE, .applies = is_replica, .read = read_staleness,
     .help = "On a replica: the age of the newest state that it can vouch for."},
    {0},
};
