/* `default-ttl` and `max-ttl`: give and cap the TTLs of the keys that a client's request has written.
 *
 * The written keys are read from the journal's notices, just before they are committed. Those cover every command, and
 * leave out what has been rolled back. The journal keeps them only for an observer, so without rules there is no cost.
 */
#pragma once

#include "common/glob.h"
#include "server/store/store.h"

/* The options. Each is pairs of a pattern and seconds, separated by spaces. */
typedef struct ttl_rule_options {
    char defaults[CUSTOM_VALUE_BYTES], maximums[CUSTOM_VALUE_BYTES];
} ttl_rule_options;

extern const option ttl_rule_option_table[];

/* Zeroed, it has no rules. */
typedef struct ttl_rules {
    bool has_any;
    buffer defaults, maximums; /* parsed; they point into the options */
    observer observer;
    buffer written, names; /* the matching keys of the request that is ending */
    uint64_t given, capped, skipped;
} ttl_rules;

extern const metric ttl_rule_metrics[];

/* To be called whenever the options may have changed. */
void ttl_rules_follow(ttl_rules *rules, const ttl_rule_options *options, store *store);
void ttl_rules_free(ttl_rules *rules);

/* To be called at the end of a client's request, before store_commit, if there are rules. */
void ttl_rules_apply(ttl_rules *rules, store *store);
