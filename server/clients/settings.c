/* The clients' options and metrics. */
#include "server/clients/settings.h"

#include "common/number.h"
#include "server/clients/clients.h"
#include "server/config/value.h"
#include "server/pubsub/notifications.h"

static const char *const channel_default_names[] = {
    [ALL_CHANNELS] = "allchannels", [NO_CHANNELS] = "resetchannels", NULL};

static const char *const replica_reads_names[] = {
    [REPLICA_READS_LOCAL] = "local", [REPLICA_READS_FRESH] = "fresh", NULL};
static const char *const replica_writes_names[] = {[REFUSE_WRITES] = "refuse", [FORWARD_WRITES] = "forward", NULL};

static const char *const class_names[] = {
    [CLASS_NORMAL] = "normal", [CLASS_REPLICA] = "slave", [CLASS_PUBSUB] = "pubsub"};

static const char *parse_allowance(void *value, slice text) {
    int64_t bytes = 0;
    if (!slice_is(text, "auto") && !(parse_size(text, &bytes) && bytes >= (int64_t)MIB))
        return "argument must be 'auto', or a memory value of at least 1mb";
    *(int64_t *)value = bytes;
    return NULL;
}

static void format_allowance(const void *value, buffer *text) {
    int64_t bytes = *(const int64_t *)value;
    if (bytes)
        buffer_print(text, "%" PRId64, bytes);
    else
        buffer_print(text, "auto");
}

/* CLIENT_CLASSES if there is none of that name. */
static client_class class_named(slice name) {
    if (slice_is(name, "replica")) return CLASS_REPLICA;
    client_class class = 0;
    while (class < CLIENT_CLASSES && !slice_is(name, class_names[class])) class ++;
    return class;
}

/* Classes that the text does not name keep their limits. */
static const char *parse_output_limits(void *value, slice text) {
    output_limit limits[CLIENT_CLASSES];
    memcpy(limits, value, sizeof limits);
    while (text.length) {
        slice words[4];
        for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = slice_take_until(&text, SLICE(" "));
        if (!words[3].length) return "Wrong number of arguments in buffer limit configuration.";
        client_class class = class_named(words[0]);
        if (class == CLIENT_CLASSES) return "Invalid client class specified in buffer limit configuration.";
        output_limit *limit = &limits[class];
        if (!parse_size(words[1], &limit->hard_bytes) || !parse_size(words[2], &limit->soft_bytes) ||
            !parse_integer(words[3], &limit->soft_seconds) || limit->soft_seconds < 0)
            return "Error in hard, soft or soft_seconds setting in buffer limit configuration.";
    }
    memcpy(value, limits, sizeof limits);
    return NULL;
}

static void format_output_limits(const void *value, buffer *text) {
    const output_limit *limits = value;
    for (client_class i = 0; i < CLIENT_CLASSES; i++)
        buffer_print(text, "%s%s %" PRId64 " %" PRId64 " %" PRId64, i ? " " : "", class_names[i], limits[i].hard_bytes,
                     limits[i].soft_bytes, limits[i].soft_seconds);
}

/* INFO has a line for each field, so the text must be one line. */
static const char *parse_zone(void *value, slice text) {
    slice rest = text;
    if (text.length >= ZONE_BYTES || slice_take_until(&rest, SLICE("\r\n\0")).length != text.length)
        return "argument must be one line of under 256 bytes";
    slice_copy(memset(value, 0, ZONE_BYTES), text);
    return NULL;
}

static void format_zone(const void *value, buffer *text) { buffer_append(text, slice_of(value)); }

#define AT(field) offsetof(client_options, field)

const option client_option_table[] = {
    {"requirepass", OPTION_TEXT, AT(password), "", .flags = OPTION_SECRET, .help = "The password of the default user."},
    {"aclfile", OPTION_TEXT, AT(user_file), "", .flags = OPTION_AT_START_ONLY,
     .help = "The file that declares the users, instead of `user` lines."},
    {"acl-pubsub-default", OPTION_CHOICE, AT(new_channels), "resetchannels", .choices = channel_default_names,
     .help = "Whether a new user or selector may use all channels, or none."},
    {"replica-writes", OPTION_CHOICE, AT(replica_writes), "refuse", .choices = replica_writes_names,
     .help = "Whether a replica answers writes with READONLY, or has its primary run them."},
    {"replica-forward-timeout-ms", OPTION_INTEGER, AT(forward_timeout_ms), "5000", 1, INT32_MAX,
     .help = "How long a write on a replica waits for a primary, before it gets an error and has not run."},
    {"acllog-max-len", OPTION_INTEGER, AT(denial_log_length), "128", .help = "The most entries that ACL LOG keeps."},
    {"protected-mode", OPTION_BOOLEAN, AT(protected_mode), "yes",
     .help = "While the default user is on and needs no password, accept connections only from this machine."},
    {"maxclients", OPTION_INTEGER, AT(max_clients), "10000", 1, INT32_MAX, .help = "The most clients at one time."},
    {"timeout", OPTION_INTEGER, AT(idle_timeout_seconds), "0", 0, INT32_MAX,
     .help = "The seconds after which an idle client is closed, unless it is subscribed, blocked or a monitor. 0 is "
             "never."},
    {"proto-max-bulk-len", OPTION_BYTES, AT(argument_limit_bytes), "512mb", MIB,
     .help = "The largest argument of a request. More than 512mb counts as 512mb."},
    {"client-query-buffer-limit", OPTION_BYTES, AT(input_limit_bytes), "1gb", MIB,
     .help = "The largest request, and the most that is read ahead from a client."},
    {"buffer-allowance", OPTION_CUSTOM, AT(allowance_bytes), "auto", .parse = parse_allowance,
     .format = format_allowance, .help = "The most that all buffers may take, on top of maxmemory: a size, or auto."},
    {"client-output-buffer-limit", OPTION_CUSTOM, AT(output_limits), "normal 0 0 0 slave 0 0 0 pubsub 0 0 0",
     .flags = OPTION_MANY_WORDS | OPTION_LINE_PER_SUBJECT, .parse = parse_output_limits, .format = format_output_limits,
     .help = "For normal, replica or pubsub clients: the unsent bytes at which one is closed at once, and those at "
             "which it is closed after so many seconds. 0 is no limit."},
    {"maxmemory-clients", OPTION_SHARE, AT(client_memory), "0", .flags = OPTION_TAKES_ZERO_PERCENT,
     .help = "The most that clients' buffers may take before the largest is closed: a size, or a share of maxmemory. "
             "0 is no limit but buffer-allowance."},
    {"notify-keyspace-events", OPTION_CUSTOM, AT(notifications), "", .parse = notifications_parse,
     .format = notifications_format, .help = "Which changes to keys are published, in Redis's letters."},
    {"tracking-table-max-keys", OPTION_INTEGER, AT(tracked_key_limit), "1000000",
     .help =
         "The most keys tracked for clients' caches; others are invalidated to make room. 0 is no limit but memory."},
    {"replica-reads", OPTION_CHOICE, AT(replica_reads), "local", .choices = replica_reads_names,
     .help = "With fresh, a read on any node sees every acknowledged write, and none that can still be lost."},
    {"replica-reads-timeout-ms", OPTION_INTEGER, AT(fresh_timeout_ms), "5000", 1, INT32_MAX,
     .help = "How long a fresh read waits for a primary to confirm it, before it gets MASTERDOWN."},
    {"availability-zone", OPTION_CUSTOM, AT(zone), "", .parse = parse_zone, .format = format_zone,
     .help = "Where the node runs. `HELLO` and `INFO` show it, so that clients can read from a replica near them."},
    {0},
};

static int64_t read_connected(const void *module) { return (int64_t)clients_connected(module); }

static int64_t read_max_clients(const void *module) { return ((const clients *)module)->host.options->max_clients; }

static int64_t read_blocked(const void *module) { return (int64_t)timers_count(&((const clients *)module)->timeouts); }

static int64_t read_subscribed(const void *module) {
    return (int64_t)((const clients *)module)->pubsub.subscribed_clients;
}

static int64_t read_watching(const void *module) {
    return (int64_t)((const clients *)module)->host.dispatcher->watching_sessions;
}

static int64_t read_watched_keys(const void *module) {
    return (int64_t)dictionary_count(&((const clients *)module)->host.dispatcher->watches.index.topics);
}

static int64_t read_awaited_keys(const void *module) {
    return (int64_t)dictionary_count(&((const clients *)module)->key_waits.wanted.index.topics);
}

static int64_t read_input_peak(const void *module) { return (int64_t)((const clients *)module)->input_peak.bytes; }

static int64_t read_output_peak(const void *module) { return (int64_t)((const clients *)module)->output_peak.bytes; }

static int64_t read_topics(const void *module, subscription_kind kind) {
    return (int64_t)dictionary_count(&((const clients *)module)->pubsub.indexes[kind].topics);
}

static int64_t read_channels(const void *module) { return read_topics(module, TO_CHANNEL); }

static int64_t read_patterns(const void *module) { return read_topics(module, TO_PATTERN); }

static int64_t read_shard_channels(const void *module) { return read_topics(module, TO_SHARD_CHANNEL); }

static const tracking *tracking_in(const void *module) { return &((const clients *)module)->tracking; }

static int64_t read_trackers(const void *module) { return (int64_t)tracking_in(module)->tracker_count; }

static int64_t read_tracked_keys(const void *module) {
    return (int64_t)dictionary_count(&tracking_in(module)->keys.topics);
}

static int64_t read_tracked_items(const void *module) { return (int64_t)tracking_in(module)->subscription_count; }

static int64_t read_prefixes(const void *module) {
    return (int64_t)dictionary_count(&tracking_in(module)->prefixes.topics);
}

static int64_t read_thread_count(const void *module) { return ((const clients *)module)->threads.count; }

static int64_t read_threads_active(const void *module) { return ((const clients *)module)->threads.are_active; }

static int64_t read_rings(const void *module) { return (int64_t)((const clients *)module)->threads.ring_bytes; }

#define COUNTER(field) METRIC_COUNTER, offsetof(clients, counters.field)
#define DENIALS(reason) METRIC_COUNTER, offsetof(clients, access.log.totals[reason])

const metric client_metrics[] = {
    {"Server", "io_threads", METRIC_GAUGE, .read = read_thread_count,
     .help = "The threads that may serve connections, with the command thread: what `io-threads auto` came to."},
    {"Server", "io_threads_active", METRIC_GAUGE, .read = read_threads_active,
     .help = "1 while I/O threads serve the connections, and 0 while the load is light or there are none."},
    {"Clients", "connected_clients", METRIC_GAUGE, .read = read_connected, .help = "Clients, without replicas."},
    {"Clients", "maxclients", METRIC_GAUGE, .read = read_max_clients, .help = "The most clients that there may be."},
    {"Clients", "blocked_clients", METRIC_GAUGE, .read = read_blocked,
     .help = "Clients that wait in a command, or for a pause or a `MIGRATE` to end."},
    {"Clients", "tracking_clients", METRIC_GAUGE, .read = read_trackers, .help = "Clients that have tracking on."},
    {"Clients", "pubsub_clients", METRIC_GAUGE, .read = read_subscribed, .help = "Clients that have subscriptions."},
    {"Clients", "watching_clients", METRIC_GAUGE, .read = read_watching, .help = "Clients that watch keys."},
    {"Clients", "total_watched_keys", METRIC_GAUGE, .read = read_watched_keys, .series = "watched_keys",
     .help = "Keys that are watched."},
    {"Clients", "total_blocking_keys", METRIC_GAUGE, .read = read_awaited_keys, .series = "blocking_keys",
     .help = "Keys that blocked clients wait for."},
    {"Clients", "client_recent_max_input_buffer", METRIC_GAUGE, .read = read_input_peak, .series = NO_SERIES,
     .help = "The most bytes of requests that one client held in the last 8 seconds, sampled each second."},
    {"Clients", "client_recent_max_output_buffer", METRIC_GAUGE, .read = read_output_peak, .series = NO_SERIES,
     .help = "The same for replies."},
    {"Memory", "mem_io_threads", METRIC_GAUGE, .read = read_rings, .series = NO_SERIES,
     .help = "The fixed part of `mem_clients_normal` that the I/O threads' queues take."},
    {"Stats", "total_connections_received", COUNTER(accepted), .help = "Connections accepted."},
    {"Stats", "rejected_connections", COUNTER(rejected),
     .help = "Connections refused by maxclients or protected mode."},
    {"Stats", "total_net_input_bytes", COUNTER(input_bytes), .help = "Bytes read from clients."},
    {"Stats", "total_net_output_bytes", COUNTER(output_bytes), .help = "Bytes written to clients."},
    {"Stats", "io_threaded_reads_processed", METRIC_COUNTER, offsetof(clients, threads.reads),
     .help = "Reads that I/O threads made."},
    {"Stats", "io_threaded_writes_processed", METRIC_COUNTER, offsetof(clients, threads.writes),
     .help = "Writes that were passed to I/O threads."},
    {"Stats", "io_threaded_requests_parsed", METRIC_COUNTER, offsetof(clients, threads.parsed),
     .help = "Requests that came to the command thread already parsed."},
    {"Stats", "client_output_buffer_limit_disconnections", COUNTER(closed_for_output),
     .help = "Clients closed by client-output-buffer-limit."},
    {"Stats", "evicted_clients", COUNTER(evicted),
     .help = "Clients closed because buffers were past buffer-allowance or maxmemory-clients."},
    {"Stats", "pubsub_channels", METRIC_GAUGE, .read = read_channels, .help = "Channels that have subscribers."},
    {"Stats", "pubsub_patterns", METRIC_GAUGE, .read = read_patterns, .help = "Patterns that have subscribers."},
    {"Stats", "pubsubshard_channels", METRIC_GAUGE, .read = read_shard_channels,
     .help = "Shard channels that have subscribers."},
    {"Stats", "tracking_total_keys", METRIC_GAUGE, .read = read_tracked_keys, .series = "tracking_keys",
     .help = "Keys that clients may have cached."},
    {"Stats", "tracking_total_items", METRIC_GAUGE, .read = read_tracked_items, .series = "tracking_items",
     .help = "Those keys, counted once for each client that may have them."},
    {"Stats", "tracking_total_prefixes", METRIC_GAUGE, .read = read_prefixes, .series = "tracking_prefixes",
     .help = "Prefixes that clients track with `BCAST`."},
    {"Stats", "acl_access_denied_auth", DENIALS(DENIED_AUTH), .help = "Failed attempts to authenticate."},
    {"Stats", "acl_access_denied_cmd", DENIALS(DENIED_COMMAND), .help = "Requests for a command that the user lacks."},
    {"Stats", "acl_access_denied_db", DENIALS(DENIED_DATABASE),
     .help = "Requests for a database that the user may not use."},
    {"Stats", "acl_access_denied_key", DENIALS(DENIED_KEY), .help = "Requests for a key that the user may not touch."},
    {"Stats", "acl_access_denied_channel", DENIALS(DENIED_CHANNEL),
     .help = "Requests for a channel that the user may not use."},
    {0},
};
