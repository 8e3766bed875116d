/* The clients' options and metrics. */
#include "server/clients/settings.h"

#include "server/clients/clients.h"
#include "server/clients/notifications.h"

static const char *const channel_default_names[] = {
    [ALL_CHANNELS] = "allchannels", [NO_CHANNELS] = "resetchannels", NULL};

#define AT(field) offsetof(client_options, field)

const option client_option_table[] = {
    {"requirepass", OPTION_TEXT, AT(password), "", .flags = OPTION_SECRET, .help = "The password of the default user."},
    {"aclfile", OPTION_TEXT, AT(user_file), "", .flags = OPTION_AT_START_ONLY,
     .help = "The file that declares the users, instead of `user` lines."},
    {"acl-pubsub-default", OPTION_CHOICE, AT(new_channels), "resetchannels", .choices = channel_default_names,
     .help = "Whether a new user or selector may use all channels, or none."},
    {"acllog-max-len", OPTION_INTEGER, AT(denial_log_length), "128", .help = "The most entries that ACL LOG keeps."},
    {"protected-mode", OPTION_BOOLEAN, AT(protected_mode), "yes",
     .help = "While the default user is on and needs no password, accept connections only from this machine."},
    {"maxclients", OPTION_INTEGER, AT(max_clients), "10000", 1, INT32_MAX, .help = "The most clients at one time."},
    {"timeout", OPTION_INTEGER, AT(idle_timeout_seconds), "0", 0, INT32_MAX,
     .help = "The seconds after which an idle client is closed, unless it is subscribed, blocked or a monitor. 0 is "
             "never."},
    {"proto-max-bulk-len", OPTION_BYTES, AT(argument_limit_bytes), "512mb", MIB, STRING_LIMIT_BYTES,
     .help = "The largest argument of a request."},
    {"client-query-buffer-limit", OPTION_BYTES, AT(input_limit_bytes), "1gb", MIB,
     .help = "The largest request, and the most that is read ahead from a client."},
    {"notify-keyspace-events", OPTION_CUSTOM, AT(notifications), "", .parse = notifications_parse,
     .format = notifications_format, .help = "Which changes to keys are published, in Redis's letters."},
    {"tracking-table-max-keys", OPTION_INTEGER, AT(tracked_key_limit), "1000000",
     .help =
         "The most keys tracked for clients' caches; others are invalidated to make room. 0 is no limit but memory."},
    {0},
};

static int64_t read_connected(const void *module) { return (int64_t)((const clients *)module)->count; }

static int64_t read_max_clients(const void *module) { return ((const clients *)module)->host.options->max_clients; }

static int64_t read_blocked(const void *module) { return (int64_t)timers_count(&((const clients *)module)->timeouts); }

static int64_t read_topics(const void *module, subscription_kind kind) {
    return (int64_t)dictionary_count(&((const clients *)module)->pubsub.rosters[kind].topics);
}

static int64_t read_channels(const void *module) { return read_topics(module, TO_CHANNEL); }

static int64_t read_patterns(const void *module) { return read_topics(module, TO_PATTERN); }

static int64_t read_shard_channels(const void *module) { return read_topics(module, TO_SHARD_CHANNEL); }

static const tracking *tracking_in(const void *module) { return &((const clients *)module)->tracking; }

static int64_t read_trackers(const void *module) { return (int64_t)tracking_in(module)->tracker_count; }

static int64_t read_tracked_keys(const void *module) {
    return (int64_t)dictionary_count(&tracking_in(module)->keys.topics);
}

static int64_t read_tracked_items(const void *module) { return (int64_t)tracking_in(module)->enrolled_count; }

static int64_t read_prefixes(const void *module) {
    return (int64_t)dictionary_count(&tracking_in(module)->prefixes.topics);
}

#define COUNTER(field) METRIC_COUNTER, offsetof(clients, counters.field)
#define DENIALS(reason) METRIC_COUNTER, offsetof(clients, access.log.totals[reason])

const metric client_metrics[] = {
    {"Clients", "connected_clients", METRIC_GAUGE, .read = read_connected, .help = "Clients, without replicas."},
    {"Clients", "maxclients", METRIC_GAUGE, .read = read_max_clients, .help = "The most clients that there may be."},
    {"Clients", "blocked_clients", METRIC_GAUGE, .read = read_blocked,
     .help = "Clients that wait in a command, or for a pause to end."},
    {"Clients", "tracking_clients", METRIC_GAUGE, .read = read_trackers, .help = "Clients that have tracking on."},
    {"Stats", "total_connections_received", COUNTER(accepted), .help = "Connections accepted."},
    {"Stats", "rejected_connections", COUNTER(rejected),
     .help = "Connections refused by maxclients or protected mode."},
    {"Stats", "total_net_input_bytes", COUNTER(input_bytes), .help = "Bytes read from clients."},
    {"Stats", "total_net_output_bytes", COUNTER(output_bytes), .help = "Bytes written to clients."},
    {"Stats", "client_output_buffer_limit_disconnections", COUNTER(closed_for_not_reading),
     .help = "Clients closed because they did not read while buffers were short."},
    {"Stats", "evicted_clients", COUNTER(evicted),
     .help = "Clients closed because they stalled, in reading or in sending, while buffers were short."},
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
    {"Stats", "acl_access_denied_key", DENIALS(DENIED_KEY), .help = "Requests for a key that the user may not touch."},
    {"Stats", "acl_access_denied_channel", DENIALS(DENIED_CHANNEL),
     .help = "Requests for a channel that the user may not use."},
    {0},
};
