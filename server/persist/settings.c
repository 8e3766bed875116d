/* The options of snapshots and the append-only log. */
#include "server/persist/settings.h"

#include "common/number.h"

_Static_assert(sizeof(save_rules) <= CUSTOM_VALUE_BYTES, "the registry holds a copy");

static void skip_spaces(slice *rest) {
    while (rest->length && rest->data[0] == ' ') *rest = slice_after(*rest, 1);
}

static bool take_number(slice *rest, int64_t least, int64_t *number) {
    slice word = slice_take_until(rest, SLICE(" "));
    skip_spaces(rest);
    return parse_integer(word, number) && *number >= least;
}

static bool has_rule(const save_rules *save, struct save_rule rule) {
    for (size_t i = 0; i < save->count; i++)
        if (save->rules[i].seconds == rule.seconds && save->rules[i].changes == rule.changes) return true;
    return false;
}

static const char *parse_rules(void *value, slice text) {
    save_rules save = {0};
    for (skip_spaces(&text); text.length;) {
        struct save_rule rule;
        if (!take_number(&text, 1, &rule.seconds) || !take_number(&text, 0, &rule.changes))
            return "Invalid save parameters";
        if (has_rule(&save, rule)) continue;
        if (save.count == SAVE_RULE_LIMIT) return "there can be 32 rules at most";
        save.rules[save.count++] = rule;
    }
    *(save_rules *)value = save;
    return NULL;
}

static void format_rules(const void *value, buffer *text) {
    const save_rules *save = value;
    for (size_t i = 0; i < save->count; i++)
        buffer_print(text, "%s%" PRId64 " %" PRId64, i ? " " : "", save->rules[i].seconds, save->rules[i].changes);
}

static const char *const sync_names[] = {
    [SYNC_ALWAYS] = "always",
    [SYNC_EVERY_SECOND] = "everysec",
    [SYNC_NEVER] = "no",
    NULL,
};

static const char *const target_names[] = {[FOR_REDIS] = "redis", [FOR_VALKEY] = "valkey", NULL};

#define AT(field) offsetof(persist_options, field)

const option persist_option_table[] = {
    {"save", OPTION_CUSTOM, AT(save), "3600 1 300 100 60 10000", .flags = OPTION_MANY_WORDS | OPTION_LINES_ADD_UP,
     .parse = parse_rules, .format = format_rules,
     .help = "Pairs of seconds and changes: a snapshot is taken once both of a pair have passed. With any, one is also "
             "taken at shutdown."},
    {"stop-writes-on-bgsave-error", OPTION_BOOLEAN, AT(stops_writes_on_error), "yes",
     .help = "Whether writes are refused while there are `save` rules and the last snapshot has failed."},
    {"appendonly", OPTION_BOOLEAN, AT(keeps_log), "no", .help = "Whether every change goes into the append-only log."},
    {"appendfsync", OPTION_CHOICE, AT(sync), "everysec", .choices = sync_names,
     .help = "When the log is synced: before a write's reply, once a second, or when the system sees fit."},
    {"auto-aof-rewrite-percentage", OPTION_INTEGER, AT(rewrite_percent), "100", 0, INT32_MAX,
     .help = "The log is rewritten when it has grown by this much since the last rewrite. 0 is never."},
    {"auto-aof-rewrite-min-size", OPTION_BYTES, AT(rewrite_least_bytes), "64mb",
     .help = "A smaller log is not rewritten for its growth."},
    {"rdb-export-target", OPTION_CHOICE, AT(export_target), "redis", .choices = target_names,
     .help = "The server that an exported RDB file is for. It matters only if hash fields have TTLs."},
    {0},
};
