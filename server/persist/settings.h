/* When snapshots are taken, and how the log is kept. files.h has the options that name the files. */
#pragma once

#include "common/option.h"
#include "server/rdb/format.h"

enum { SAVE_RULE_LIMIT = 32 };

typedef struct save_rules {
    size_t count;
    struct save_rule {
        int64_t seconds, changes;
    } rules[SAVE_RULE_LIMIT];
} save_rules;

typedef enum sync_policy { SYNC_ALWAYS, SYNC_EVERY_SECOND, SYNC_NEVER } sync_policy;

typedef struct persist_options {
    save_rules save;
    bool stops_writes_on_error, keeps_log;
    sync_policy sync;
    int64_t rewrite_percent, rewrite_least_bytes;
    rdb_target export_target;
} persist_options;

extern const option persist_option_table[];
