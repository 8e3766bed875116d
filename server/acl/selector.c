/* Checks requests against a selector. selector_rules.c builds and prints selectors. */
#include "server/acl/selector.h"

#include <stdlib.h>
#include <strings.h>

#include "common/glob.h"
#include "common/number.h"

bool selector_is_unrestricted(const selector *selector) {
    for (size_t i = 0; i < BUFFER_COUNT(&selector->commands, grant); i++)
        if (!BUFFER_ITEMS(&selector->commands, grant)[i].allows) return false;
    return selector->has_all_commands && selector->has_all_keys && selector->has_all_channels &&
           !selector->limits_databases;
}

bool selector_reads_all_keys(const selector *selector) {
    for (size_t i = 0; i < BUFFER_COUNT(&selector->keys, grant); i++) {
        const grant *each = &BUFFER_ITEMS(&selector->keys, grant)[i];
        if (each->rights & MAY_READ && slice_equals(buffer_slice(&each->text), SLICE("*"))) return true;
    }
    return selector->has_all_keys;
}

bool selector_allows_key(const selector *selector, slice key, unsigned rights) {
    for (size_t i = 0; i < BUFFER_COUNT(&selector->keys, grant); i++) {
        const grant *each = &BUFFER_ITEMS(&selector->keys, grant)[i];
        if ((each->rights & rights) == rights && glob_matches(buffer_slice(&each->text), key)) return true;
    }
    return selector->has_all_keys;
}

bool selector_allows_channel(const selector *selector, slice channel, bool is_pattern) {
    for (size_t i = 0; i < BUFFER_COUNT(&selector->channels, grant); i++) {
        slice pattern = buffer_slice(&BUFFER_ITEMS(&selector->channels, grant)[i].text);
        if (is_pattern ? slice_equals(pattern, channel) : glob_matches(pattern, channel)) return true;
    }
    return selector->has_all_channels;
}

static bool applies(const grant *rule, const known_command *known, const slice *args, size_t count) {
    if (!rule->command) return rule->category & known->categories;
    if (rule->command != known) return rule->command == known->parent;
    if (!rule->argument_at) return true;
    slice wanted = slice_after(buffer_slice(&rule->text), rule->argument_at);
    return count > 1 && args[1].length == wanted.length && strncasecmp(args[1].data, wanted.data, wanted.length) == 0;
}

static bool allows_command(const selector *selector, const known_command *known, const slice *args, size_t count) {
    if (known->row->flags & BEFORE_AUTH) return true;
    const grant *rules = BUFFER_ITEMS(&selector->commands, grant);
    for (size_t i = BUFFER_COUNT(&selector->commands, grant); i--;)
        if (applies(&rules[i], known, args, count)) return rules[i].allows;
    return selector->has_all_commands;
}

/* These two return the position of the first argument that is not allowed, or 0. */

static size_t denied_key(const selector *selector, const known_command *known, const slice *args, size_t count) {
    if (selector->has_all_keys) return 0;
    request_keys keys = request_find_keys(known, args, count);
    for (const key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        unsigned rights = (run->flags & KEY_ACCESS ? MAY_READ : 0) |
                          (run->flags & (KEY_UPDATE | KEY_INSERT | KEY_DELETE) ? MAY_WRITE : 0);
        for (size_t at = run->first; at < run->end; at += run->step)
            if (!selector_allows_key(selector, args[at], rights)) return at;
    }
    return 0;
}

static size_t denied_channel(const selector *selector, const known_command *known, const slice *args, size_t count) {
    channel_arguments channels = known->row->channels;
    if (selector->has_all_channels || channels == CHANNELS_NONE) return 0;
    size_t end = channels == CHANNELS_FIRST ? 2 : count;
    for (size_t at = 1; at < end; at++)
        if (!selector_allows_channel(selector, args[at], channels == CHANNELS_PATTERNS)) return at;
    return 0;
}

int compare_databases(const void *left, const void *right) {
    const int64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

bool selector_allows_database(const selector *selector, int64_t database) {
    if (!selector->limits_databases) return true;
    const buffer *list = &selector->databases;
    return list->length &&
           bsearch(&database, list->data, BUFFER_COUNT(list, int64_t), sizeof database, compare_databases);
}

static bool uses_current_database(const known_command *known) {
    const command *row = known->row;
    if (row->databases == DATABASES_SELECTED || row->databases == DATABASES_NAMED) return false;
    return known->categories & (ACL_KEYSPACE | ACL_READ | ACL_WRITE) || row->flags & RUNS_SCRIPT ||
           command_first_key(row);
}

static bool names_database(const acl_request *request, size_t at) {
    switch (request->known->row->databases) {
    case DATABASES_SELECTED:
    case DATABASES_NAMED: return true;
    case DATABASES_AFTER_KEY: return at == 2;
    case DATABASES_AFTER_DB: return at > 3 && slice_is(request->args[at - 1], "db");
    default: return false;
    }
}

/* An argument that is no number is left to the command, which refuses it. */
static denial check_databases(const selector *selector, const acl_request *request) {
    if (request->known->row->databases == DATABASES_ALL ||
        (uses_current_database(request->known) && !selector_allows_database(selector, request->database)))
        return (denial){DENIED_DATABASE};
    int64_t named;
    for (size_t at = 1; at < request->count; at++)
        if (names_database(request, at) && parse_integer(request->args[at], &named) &&
            !selector_allows_database(selector, named))
            return (denial){DENIED_DATABASE, at};
    return (denial){NOT_DENIED};
}

denial selector_check(const selector *selector, const acl_request *request) {
    denial of_database = selector->limits_databases ? check_databases(selector, request) : (denial){NOT_DENIED};
    if (of_database.reason) return of_database;
    const known_command *known = request->known;
    const slice *args = request->args;
    size_t count = request->count;
    if (!allows_command(selector, known, args, count)) return (denial){DENIED_COMMAND};
    size_t at = denied_key(selector, known, args, count);
    if (at) return (denial){DENIED_KEY, at};
    at = denied_channel(selector, known, args, count);
    return (denial){at ? DENIED_CHANNEL : NOT_DENIED, at};
}
