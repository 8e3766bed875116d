#include "server/node/lapse_command.h"

#include "server/clients/fresh_reads.h"

static const lapse_modules *modules_of(const call *call) { return call->context; }

static void show_position(call *call) { position_show(modules_of(call)->position_waits, call); }

static void await_position(call *call) { position_await(modules_of(call)->position_waits, call); }

static void explain_key(call *call) { why_command(&modules_of(call)->insight->removals, call); }

static void show_hot_keys(call *call) {
    if (insight_admits(call)) hot_keys_command(&modules_of(call)->insight->hot_keys, call);
}

static void take_over(call *call) { takeover_command(modules_of(call)->takeover, call); }

static void show_patterns(call *call) { patterns_command(&modules_of(call)->insight->patterns, call); }

static void show_misses(call *call) { misses_reply(&modules_of(call)->insight->misses, call); }

static void become_link(call *call) { forwarding_link_command(modules_of(call)->forwarding, call); }

static const command subcommands[] = {
    {"forward", become_link, .arity = 2, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING,
     .not_categories = ACL_CONNECTION,
     .summary = "Turn this connection into a link that runs commands for any user. Replicas that forward send it."},
    {"patterns", show_patterns, .arity = 2, .flags = INSIGHT_FLAGS, .not_categories = ACL_CONNECTION,
     .summary = "Show what fills the cache, by patterns of key names, largest first."},
    {"misses", show_misses, .arity = 2, .flags = INSIGHT_FLAGS, .not_categories = ACL_CONNECTION,
     .summary = "Predict the share of reads that would miss, from a quarter to four times the memory."},
    {"hotkeys", show_hot_keys, .arity = 2, .flags = INSIGHT_FLAGS, .not_categories = ACL_CONNECTION,
     .summary = "List the keys with the most requests, and the most bytes, lately."},
    {"position", show_position, .arity = 2, .flags = FAST | NOT_IN_SCRIPT | NOT_IN_MULTI,
     .summary = "Name the point that this node's data has reached, for LAPSE AWAIT."},
    {"await", await_position, .arity = 4, .flags = BLOCKS | WHILE_LOADING,
     .summary = "Wait for some milliseconds until this node holds all writes up to a position."},
    {"reads", fresh_reads_command, .arity = -2, .flags = FAST | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING,
     .summary = "Show whether this connection's reads are local or fresh, or choose: LOCAL, FRESH or DEFAULT."},
    {"why", explain_key, .arity = 3, .keys = KEY_AT(2), .key_use = {KEY_READ}, .flags = INSIGHT_FLAGS,
     .not_categories = ACL_CONNECTION, .summary = "Say why a key is gone, or when it will go."},
    {"takeover", take_over, .arity = -2, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING,
     .not_categories = ACL_CONNECTION,
     .summary = "Make the Redis or Valkey that this node follows read-only, and lead in its place, losing no write."},
    {0},
};

static const command rows[] = {
    {"lapse", .arity = -2, .subcommands = subcommands, .summary = "Do what only Lapse can."},
    {0},
};

const command_family lapse_commands = {GROUP_CONNECTION, rows};
