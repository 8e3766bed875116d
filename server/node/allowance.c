#include "server/node/allowance.h"

#include "server/node/node.h"

enum { SMALLEST_ALLOWANCE_BYTES = 16 * MIB, UNLIMITED_LAG_BYTES = 256 * MIB };

/* It is 0 if there is no `maxmemory`. */
static size_t limit_bytes(const node *node) { return (size_t)node->settings->store.maxmemory_bytes; }

static size_t allowance_bytes(const node *node) { return MAX(limit_bytes(node) / 10, SMALLEST_ALLOWANCE_BYTES); }

static size_t backlog_share_bytes(const node *node) {
    if (limit_bytes(node)) return allowance_bytes(node) / 4 * 3;
    return MAX(UNLIMITED_LAG_BYTES, (size_t)node->settings->replication.backlog_bytes);
}

/* A TLS connection's state cannot be given back, and a few hundred would fill a small allowance. So they have a share
 * of what the machine has beyond the limit. */
static size_t tls_share_bytes(const node *node) {
    size_t machine_bytes = node->host.machine_bytes;
    bool is_limited = limit_bytes(node) && limit_bytes(node) <= machine_bytes;
    return MAX(is_limited ? (machine_bytes - limit_bytes(node)) / 2 : machine_bytes / 4, SMALLEST_ALLOWANCE_BYTES);
}

/* The backlog may take most of the allowance, and clients get what is left. When the backlog's share shrinks, its limit
 * comes down only as the replicas catch up, so that none of them has to resync for it. */
void allowance_share(node *node) {
    feed *feed = node->feed;
    size_t share_bytes = backlog_share_bytes(node), needed_bytes = 2 * feed_longest_lag_bytes(feed);
    feed->lag_limit_bytes = MAX(share_bytes, MIN(feed->lag_limit_bytes, needed_bytes));

    size_t all_bytes = limit_bytes(node) ? allowance_bytes(node) : node->host.machine_bytes / 6;
    size_t links_bytes = limit_bytes(node) ? MIN(node->account.links.bytes, share_bytes) : 0;
    node->clients->budget_bytes = (all_bytes - links_bytes) / 4 * 3;
    node->dispatcher->interest_limit_bytes = all_bytes / 3;
    node->account.allowance_bytes = all_bytes;
    node->memory.allowance_bytes = limit_bytes(node) ? all_bytes : 0;
}

void allowance_reconsider(node *node) {
    node->dataset.machine_bytes = node->memory.machine_bytes = node->host.machine_bytes;
    memory_share_measure(&node->settings->store.maxmemory, (int64_t)node->host.machine_bytes);
    node->tls_limit_bytes = tls_share_bytes(node);
    eviction_restart(node->store);
    allowance_share(node);

    bool was_cut = node->is_backlog_cut;
    node->is_backlog_cut = (size_t)node->settings->replication.backlog_bytes > backlog_share_bytes(node);
    if (node->is_backlog_cut && !was_cut)
        log_write(node->host.logger, LOG_WARNING,
                  "repl-backlog-size is more than this maxmemory allows: the backlog keeps %zu bytes",
                  backlog_share_bytes(node));
}
