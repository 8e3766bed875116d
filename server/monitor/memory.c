#include "server/monitor/memory.h"

#include "server/commands/call.h"

/* Every value knows its size, so SAMPLES is only checked. */
static bool read_samples(call *call) {
    size_t at = 3;
    int64_t samples = 0;
    for (; samples >= 0 && at + 1 < call->count && slice_is(call->args[at], "samples"); at += 2)
        if (!call_integer(call, call->args[at + 1], &samples)) return false;
    if (at == call->count && samples >= 0) return true;
    call_syntax_error(call);
    return false;
}

static void usage(call *call) {
    if (!read_samples(call)) return;
    place key = store_find(call->store, call->session->database, call->args[2], 0);
    if (key.entry)
        reply_integer(call->reply, (int64_t)(keyspace_entry_bytes(key.keyspace, key.entry) + sizeof(entry *)));
    else
        reply_null(call->reply);
}

static const command subcommands[] = {
    {"usage", usage, .arity = -3, .keys = KEY_AT(2), .flags = READS,
     .summary = "Get the bytes that a key takes, with its value and its slot in the table."},
    {0},
};

static const command rows[] = {
    {"memory", .arity = -2, .subcommands = subcommands, .summary = "Inspect the use of memory."},
    {0},
};

const command_family memory_commands = {"server", rows};
