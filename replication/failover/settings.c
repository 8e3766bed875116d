/* The options of failover. */
#include "replication/failover/failover.h"

static const char *parse_primary(void *value, slice text) {
    const char *space = memchr(text.data, ' ', text.length);
    if (!text.length || slice_is(text, "no one")) {
        *(endpoint *)value = (endpoint){0};
        return NULL;
    }
    if (!space) return "it takes a host and a port";
    slice host = {text.data, (size_t)(space - text.data)};
    return endpoint_parse(value, host, slice_after(text, host.length + 1));
}

static void format_primary(const void *value, buffer *text) {
    const endpoint *primary = value;
    if (primary->port) buffer_print(text, "%s %d", primary->host, primary->port);
}

static const char *const write_acks_names[] = {[WRITE_ACKS_AUTO] = "auto", [WRITE_ACKS_OFF] = "off", NULL};

#define AT(field) offsetof(failover_options, field)

const option failover_option_table[] = {
    {"replicaof", OPTION_CUSTOM, AT(replicaof), "", .aliases = "slaveof", .unset = "no one",
     .flags = OPTION_MANY_WORDS | OPTION_AT_START_ONLY, .parse = parse_primary, .format = format_primary,
     .help = "The host and port of the primary to follow. REPLICAOF changes it."},
    {"replica-priority", OPTION_INTEGER, AT(priority), "100", 0, INT32_MAX, .aliases = "slave-priority",
     .help = "What a replica tells Sentinel, which promotes the lowest first, and never one of 0."},
    {"write-acks", OPTION_CHOICE, AT(write_acks), "auto", .choices = write_acks_names,
     .help = "With auto, the reply to a write waits for a second voter, once there are Sentinel and two replicas."},
    {"recover-from-replicas", OPTION_BOOLEAN, AT(recovers_from_replicas), "yes",
     .help = "Whether a primary that starts behind its replicas takes their data. Set it to no to restore a backup."},
    {"replica-may-chain", OPTION_BOOLEAN, AT(may_chain), "yes",
     .help = "With no, a node in a group with voters that is pointed at a replica moves on to the primary."},
    {"handover-timeout-ms", OPTION_INTEGER, AT(handover_timeout_ms), "3000", 0, INT32_MAX,
     .help = "How long a node that is told to stop serves on, while others take over its role and its seat."},
    {0},
};
