#include "server/node/allowance.h"

enum { SMALLEST_ALLOWANCE_BYTES = 16 * MIB };

static size_t less(size_t bytes, size_t taken_bytes) { return bytes - MIN(bytes, taken_bytes); }

/* It is 0 if there is no `maxmemory`. */
static size_t limit_bytes(const allowance *allowance) { return (size_t)allowance->settings->store.maxmemory_bytes; }

static size_t configured_bytes(const allowance *allowance) {
    if (allowance->settings->clients.allowance_bytes) return (size_t)allowance->settings->clients.allowance_bytes;
    size_t machine_bytes = allowance->account->machine_bytes, left_bytes = less(machine_bytes, limit_bytes(allowance));
    size_t bytes =
        limit_bytes(allowance) ? MIN(MAX(limit_bytes(allowance) / 4, GIB), left_bytes / 2) : machine_bytes / 4;
    return MAX(bytes, SMALLEST_ALLOWANCE_BYTES);
}

/* What the replication stream can count on, whatever clients hold. */
static size_t replication_share_bytes(const allowance *allowance) {
    return MAX(configured_bytes(allowance) / 2, (size_t)allowance->settings->replication.backlog_bytes);
}

/* A TLS connection's state cannot be given back, and a few hundred would fill a small allowance. So they have a share
 * of what the machine has beyond the limit. */
static size_t tls_share_bytes(const allowance *allowance) {
    size_t machine_bytes = allowance->account->machine_bytes;
    bool is_limited = limit_bytes(allowance) && limit_bytes(allowance) <= machine_bytes;
    return MAX(is_limited ? (machine_bytes - limit_bytes(allowance)) / 2 : machine_bytes / 4, SMALLEST_ALLOWANCE_BYTES);
}

/* Clients and the replication stream may each take all that the other leaves. When both want it, each gets half of what
 * scripts have not overdrawn, so it is the larger that has to give way.
 *
 * When the allowance is lowered, the backlog's limit comes down only as the replicas catch up, so that none of them has
 * to resync for it. */
void allowance_share(allowance *allowance) {
    const memory_account *account = allowance->account;
    size_t all_bytes = account->allowance_bytes, share_bytes = replication_share_bytes(allowance);
    size_t overdraft_bytes = eviction_overdraft_bytes(allowance->store);
    size_t room_bytes = less(all_bytes, overdraft_bytes + account->links.bytes);
    buffers_set_limits(allowance->clients, room_bytes,
                       MAX(room_bytes, less(all_bytes, share_bytes + overdraft_bytes / 2)));

    repl_stream *stream = allowance->stream;
    allowance->earlier_lag_limit_bytes =
        MIN(allowance->earlier_lag_limit_bytes, 2 * repl_stream_longest_lag_bytes(stream));
    size_t left_bytes = less(all_bytes, overdraft_bytes + account->clients.bytes);
    size_t least_bytes =
        MAX(less(share_bytes, overdraft_bytes / 2), (size_t)allowance->settings->replication.backlog_bytes);
    stream->lag_limit_bytes = MAX(MAX(left_bytes, least_bytes), allowance->earlier_lag_limit_bytes);
}

void allowance_reconsider(allowance *allowance) {
    memory_share_measure(&allowance->settings->store.maxmemory, (int64_t)allowance->account->machine_bytes);
    memory_share_measure(&allowance->settings->clients.client_memory, allowance->settings->store.maxmemory_bytes);
    const output_limit *limit = &allowance->settings->clients.output_limits[CLASS_REPLICA];
    allowance->stream->replica_limit.hard_bytes = (size_t)limit->hard_bytes;
    allowance->stream->replica_limit.soft_bytes = (size_t)limit->soft_bytes;
    allowance->stream->replica_limit.soft_seconds = limit->soft_seconds;
    allowance->tls_limit_bytes = tls_share_bytes(allowance);

    size_t old_bytes = allowance->account->allowance_bytes;
    size_t all_bytes = (configured_bytes(allowance) + 1) / 2 + replication_share_bytes(allowance);
    if (all_bytes < old_bytes) allowance->earlier_lag_limit_bytes = allowance->stream->lag_limit_bytes;
    if (all_bytes != old_bytes && all_bytes > configured_bytes(allowance))
        log_write(allowance->stream->host.logger, LOG_NOTICE,
                  "repl-backlog-size is over half of buffer-allowance, so buffers may take %zu bytes", all_bytes);
    allowance->account->allowance_bytes = all_bytes;
    eviction_reconsider(allowance->store);
    allowance_share(allowance);
}
