#include "replication/settings.h"

#include "replication/stream.h"

#define AT(field) offsetof(replication_options, field)

const option replication_option_table[] = {
    {"repl-backlog-size", OPTION_BYTES, AT(backlog_bytes), "1mb", 1,
     .help =
         "How much of the stream is kept for replicas that reconnect. More is kept for a connected one that is slow."},
    {"repl-timeout", OPTION_INTEGER, AT(timeout_seconds), "60", 1, INT32_MAX,
     .help = "The seconds of silence after which either end drops a link."},
    {"repl-reads-budget", OPTION_BYTES, AT(reads_bytes_per_second), "16mb", 0, GIB,
     .help = "The bytes a second in which a primary's replicas, all together, report the keys that they serve. "
             "Their samples for the explaining commands may take as much again."},
    {"replica-max-staleness-ms", OPTION_INTEGER, AT(max_staleness_ms), "0", 0, INT32_MAX,
     .help = "A replica that is staler than this answers reads with MASTERDOWN. 0 is no bound."},
    {"replica-serve-stale-data", OPTION_BOOLEAN, AT(serves_stale_data), "yes", .aliases = "slave-serve-stale-data",
     .help = "Whether a replica answers reads while its link is down or syncing. If not, it answers MASTERDOWN."},
    {"replica-announced", OPTION_BOOLEAN, AT(is_announced), "yes",
     .help = "Whether Sentinel names this replica to its clients. It may promote it either way."},
    {"min-replicas-to-write", OPTION_INTEGER, AT(min_replicas), "0", 0, INT32_MAX,
     .help = "A primary with fewer good replicas refuses writes with NOREPLICAS."},
    {"min-replicas-max-lag", OPTION_INTEGER, AT(min_replicas_lag_seconds), "10", 0, INT32_MAX,
     .help = "A good replica has synced, and has answered within this many seconds. 0 turns the check off."},
    {"masteruser", OPTION_TEXT, AT(user), "",
     .help = "The user that a replica is to its primary, if not the default one."},
    {"masterauth", OPTION_TEXT, AT(password), "", .aliases = "primaryauth", .flags = OPTION_SECRET,
     .help = "The password that a replica gives its primary."},
    {"replica-announce-ip", OPTION_TEXT, AT(announced_host), "", .aliases = "slave-announce-ip",
     .help = "The address under which the primary lists this replica, if not the one that it connects from."},
    {"replica-announce-port", OPTION_INTEGER, AT(announced_port), "0", 0, 65535, .aliases = "slave-announce-port",
     .help = "The port under which the primary lists this replica, if not the one that it listens on."},
    {0},
};

#define COUNTER(field) METRIC_COUNTER, offsetof(repl_stream, field)

const metric repl_stream_metrics[] = {
    {"Stats", "expired_reports_sent", COUNTER(reports_sent),
     .help = "Dead keys that this node reported to its primary."},
    {"Stats", "read_reports_sent", COUNTER(reads.sent), .help = "Reads that this node reported to its primary."},
    {"Stats", "read_reports_dropped", COUNTER(reads.dropped),
     .help = "Reads that it left out, for the budget or a slow or broken link."},
    {"Stats", "read_reports_received", COUNTER(reads.received), .help = "Reads that its replicas reported to it."},
    {"Stats", "sync_full", COUNTER(full_syncs), .help = "Full syncs that this node began for its replicas."},
    {"Stats", "sync_partial_ok", COUNTER(resumes), .help = "Replicas that resumed from its backlog."},
    {"Stats", "sync_partial_err", COUNTER(refused_resumes), .help = "Replicas that asked to, and could not."},
    {0},
};
