/* The OBJECT command. It leaves a key's LRU and LFU data unchanged. */
#include <math.h>

#include "server/commands/data.h"
#include "server/dispatch/dispatcher.h"
#include "server/store/eviction/usage.h"

#define POLICY_NOTE                                                                                                    \
    "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

/* If the key does not exist, it replies with a null and returns NULL. */
static const entry *find(call *call) {
    const entry *found =
        store_find(call->store, call->session->database, call->args[2], FIND_COUNTED | FIND_QUIET).entry;
    if (!found) reply_null(call->reply);
    return found;
}

static void encoding(call *call) {
    const entry *found = find(call);
    if (!found) return;
    reply_text(call->reply, operations_of(found->type)->encoding(found));
}

static void refcount(call *call) {
    if (find(call)) reply_integer(call->reply, 1);
}

static void idletime(call *call) {
    const entry *found = find(call);
    if (!found) return;
    if (policy_is_lfu(call->store->host.options->policy))
        reply_error(call->reply, "ERR An LFU maxmemory policy is selected, idle time not tracked. " POLICY_NOTE);
    else
        reply_integer(call->reply, usage_idle_ms(call->store, found) / 1000);
}

/* A density policy tells only four levels apart. The hottest keys' requests lift them above the rest, at about the pace
 * of an LFU counter with the default `lfu-log-factor`. */
static int64_t density_frequency(const call *call, const entry *found) {
    const call_sample *sample = &call->dispatcher->sample;
    double requests =
        sample->count_requests ? sample->count_requests(sample->context, call->session->database, call->args[2]) : 0;
    return (int64_t)MIN(usage_frequency(call->store, found) + sqrt(requests / 5), UINT8_MAX);
}

static void freq(call *call) {
    const entry *found = find(call);
    if (!found) return;
    if (policy_is_lfu(call->store->host.options->policy))
        reply_integer(call->reply, usage_frequency(call->store, found));
    else if (policy_is_density(call->store->host.options->policy))
        reply_integer(call->reply, density_frequency(call, found));
    else
        reply_error(call->reply,
                    "ERR An LFU maxmemory policy is not selected, access frequency not tracked. " POLICY_NOTE);
}

static const command subcommands[] = {
    {"encoding", encoding, .arity = 3, .keys = KEY_AT(2), .key_use = {KEY_INSPECTED}, .flags = READS | NONDETERMINISTIC,
     .summary = "Get Redis's name for the form that is nearest to a value's."},
    {"refcount", refcount, .arity = 3, .keys = KEY_AT(2), .key_use = {KEY_INSPECTED}, .flags = READS | NONDETERMINISTIC,
     .summary = "Get 1 for any key, since values are never shared."},
    {"idletime", idletime, .arity = 3, .keys = KEY_AT(2), .key_use = {KEY_INSPECTED}, .flags = READS | NONDETERMINISTIC,
     .summary = "Get the seconds since a key was last used."},
    {"freq", freq, .arity = 3, .keys = KEY_AT(2), .key_use = {KEY_INSPECTED}, .flags = READS | NONDETERMINISTIC,
     .summary = "Get a key's logarithmic count of uses, under an LFU or density policy."},
    {0},
};

static const command rows[] = {
    {"object", .arity = -2, .subcommands = subcommands, .summary = "Inspect how a key is held."},
    {0},
};

const command_family object_commands = {GROUP_GENERIC, rows};
