#include "server/monitor/replication_info.h"

#include "replication/failover/failover.h"

static const repl_stream *stream_of(const void *module) { return ((const failover *)module)->stream; }

static const receiver *receiver_of(const void *module) { return ((const failover *)module)->receiver; }

static int64_t seconds_since(const void *module, int64_t then_ms) {
    return (((const failover *)module)->clock->local_ms - then_ms) / 1000;
}

bool applies_to_replica(const void *module) { return receiver_of(module); }

static bool is_link_down(const void *module) {
    return applies_to_replica(module) && receiver_of(module)->state != FOLLOWING;
}

static int64_t read_is_primary(const void *module) { return !applies_to_replica(module); }

static int64_t read_link_up(const void *module) { return !is_link_down(module); }

static void write_role(const void *module, buffer *text) {
    buffer_print(text, applies_to_replica(module) ? "slave" : "master");
}

static void write_primary_host(const void *module, buffer *text) {
    buffer_print(text, "%s", ((const failover *)module)->primary.host);
}

static int64_t read_primary_port(const void *module) { return ((const failover *)module)->primary.port; }

static void write_link_status(const void *module, buffer *text) {
    buffer_print(text, is_link_down(module) ? "down" : "up");
}

static int64_t read_silence(const void *module) {
    return is_link_down(module) ? -1 : seconds_since(module, receiver_of(module)->heard_ms);
}

static int64_t read_syncing(const void *module) { return receiver_of(module)->state == LOADING_SNAPSHOT; }

static int64_t read_down_since(const void *module) {
    int64_t since_ms = receiver_of(module)->down_since_ms;
    return since_ms == NEVER ? -1 : seconds_since(module, since_ms);
}

static int64_t read_loading(const void *module) { return failover_is_loading(module); }

static int64_t read_priority(const void *module) { return failover_priority(module); }

static int64_t read_announced(const void *module) {
    return stream_of(module)->host.options->is_announced && !stream_of(module)->follows_redis;
}

static int64_t read_applied_offset(const void *module) { return (int64_t)failover_applied_offset(module); }

static bool requires_good_replicas(const void *module) { return repl_stream_requires_good_replicas(stream_of(module)); }

static int64_t read_good_replicas(const void *module) { return repl_stream_count_good_replicas(stream_of(module)); }

static int64_t read_feature_level(const void *module) { return stream_of(module)->feature_level; }

static int64_t read_data_level(const void *module) { return stream_of(module)->data_level; }

static int64_t read_offset(const void *module) { return (int64_t)repl_stream_offset(stream_of(module)); }

static int64_t read_replica_count(const void *module) {
    int64_t count = 0;
    list_each (each, &stream_of(module)->senders, sender, node) count += sender_is_replicating(each);
    return count;
}

static void write_replicas(const void *module, buffer *text) {
    size_t number = 0;
    list_each (each, &stream_of(module)->senders, sender, node)
        if (sender_is_replicating(each))
            buffer_print(text,
                         "slave%zu:ip=%s,port=%d,state=%s,offset=%" PRIu64 ",lag=%" PRId64 ",lag_ms=%" PRId64 "\r\n",
                         number++, each->replica.host, each->replica.port, each->is_synced ? "online" : "send_bulk",
                         each->is_synced ? each->acknowledged_offset : 0, seconds_since(module, each->heard_ms),
                         replica_lag_us(each) / 1000);
}

static void write_history(const void *module, buffer *text) {
    buffer_print(text, "%s", stream_of(module)->lineage.histories[0].id);
}

static void write_parent_history(const void *module, buffer *text) {
    const lineage *lineage = &stream_of(module)->lineage;
    if (lineage->count > 1)
        buffer_print(text, "%s", lineage->histories[1].id);
    else
        buffer_print(text, "%0*d", HISTORY_ID_BYTES, 0);
}

static int64_t read_branch_offset(const void *module) {
    const lineage *lineage = &stream_of(module)->lineage;
    return lineage->count > 1 ? (int64_t)lineage->histories[1].end + 1 : -1;
}

static int64_t read_backlog_active(const void *module) { return stream_of(module)->is_recording; }

static int64_t read_backlog_size(const void *module) { return stream_of(module)->host.options->backlog_bytes; }

static int64_t read_backlog_start(const void *module) { return (int64_t)stream_of(module)->backlog.start + 1; }

static int64_t read_backlog_length(const void *module) {
    return read_offset(module) - (int64_t)stream_of(module)->backlog.start;
}

#define ON_REPLICA(kind) kind, .applies = applies_to_replica

const metric role_metrics[] = {
    {"Persistence", "loading", METRIC_GAUGE, .read = read_loading, .help = "1 while the node answers `LOADING`."},
    {"Replication", "role", METRIC_TEXT, .write = write_role, .read = read_is_primary, .series = "is_primary",
     .help = "`master` (1) or `slave` (0)."},
    {"Replication", "master_host", ON_REPLICA(METRIC_TEXT), .write = write_primary_host,
     .help = "On a replica: its primary's host."},
    {"Replication", "master_port", ON_REPLICA(METRIC_GAUGE), .read = read_primary_port, .series = NO_SERIES,
     .help = "Its primary's port."},
    {"Replication", "master_link_status", ON_REPLICA(METRIC_TEXT), .write = write_link_status, .read = read_link_up,
     .series = "primary_link_up", .help = "`up` (1) once the sync is complete, else `down` (0)."},
    {"Replication", "master_last_io_seconds_ago", ON_REPLICA(METRIC_GAUGE), .read = read_silence, .series = NO_SERIES,
     .help = "Since it heard from the primary, or -1."},
    {"Replication", "master_sync_in_progress", ON_REPLICA(METRIC_GAUGE), .read = read_syncing,
     .series = "sync_in_progress", .help = "1 during a full sync."},
    {"Replication", "slave_repl_offset", ON_REPLICA(METRIC_GAUGE), .read = read_applied_offset, .series = NO_SERIES,
     .help = "The offset that it has applied. If its primary is a Redis or Valkey, this is in that server's stream."},
    {"Replication", "master_link_down_since_seconds", METRIC_GAUGE, .applies = is_link_down, .read = read_down_since,
     .series = NO_SERIES, .help = "While the link is down: for how long, or -1 if it has never been up."},
    {"Replication", "slave_priority", ON_REPLICA(METRIC_GAUGE), .read = read_priority, .series = "priority",
     .help = "`replica-priority`. While it has no data to serve: 0, or on a voter the highest number. While its data "
             "comes from a Redis or Valkey: 0."},
    {"Replication", "slave_read_only", ON_REPLICA(METRIC_CONSTANT), .constant = "1", .help = "Always 1."},
    {"Replication", "replica_announced", ON_REPLICA(METRIC_GAUGE), .read = read_announced, .series = NO_SERIES,
     .help = "`replica-announced`, as 1 or 0. While its data comes from a Redis or Valkey: 0."},
    {"Replication", "connected_slaves", METRIC_GAUGE, .read = read_replica_count, .series = "connected_replicas",
     .help = "The replicas that follow this node."},
    {"Replication", "min_slaves_good_slaves", METRIC_GAUGE, .applies = requires_good_replicas,
     .read = read_good_replicas, .series = "good_replicas",
     .help = "With `min-replicas-to-write`: the replicas that count for it."},
    {"Replication", "slaveN", METRIC_LINES, .write = write_replicas,
     .help = "For each: its address, its state, the offset that it has acknowledged, the seconds since it did, "
             "and as `lag_ms` the age of the oldest write that it has not."},
    {"Replication", "feature_level", METRIC_GAUGE, .read = read_feature_level,
     .help = "The newest kind of data that this release can hold."},
    {"Replication", "data_feature_level", METRIC_GAUGE, .read = read_data_level,
     .help = "The level that a replica needs for this node's data."},
    {"Replication", "master_replid", METRIC_TEXT, .write = write_history, .help = "The id of the current history."},
    {"Replication", "master_replid2", METRIC_TEXT, .write = write_parent_history,
     .help = "The history that it branched from."},
    {"Replication", "master_repl_offset", METRIC_GAUGE, .read = read_offset, .series = "replication_offset_bytes",
     .help = "The node's offset, in bytes of the stream."},
    {"Replication", "second_repl_offset", METRIC_GAUGE, .read = read_branch_offset, .series = NO_SERIES,
     .help = "The first byte after the branch, or -1."},
    {"Replication", "repl_backlog_active", METRIC_GAUGE, .read = read_backlog_active, .series = NO_SERIES,
     .help = "1 once the node has had a link or given a position, and while it writes a file."},
    {"Replication", "repl_backlog_size", METRIC_GAUGE, .read = read_backlog_size, .series = NO_SERIES,
     .help = "`repl-backlog-size`."},
    {"Replication", "repl_backlog_first_byte_offset", METRIC_GAUGE, .read = read_backlog_start, .series = NO_SERIES,
     .help = "Where the backlog starts."},
    {"Replication", "repl_backlog_histlen", METRIC_GAUGE, .read = read_backlog_length,
     .series = "backlog_history_bytes", .help = "The bytes of the stream that the backlog holds."},
    {0},
};
