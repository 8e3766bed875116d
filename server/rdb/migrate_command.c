/* MIGRATE host port key db timeout [COPY] [REPLACE] [AUTH password | AUTH2 user password] [KEYS key ...] */
#include "server/rdb/migrate_command.h"

#include "server/rdb/migration.h"

enum { HOST_AT = 1, PORT_AT, KEY_POSITION, DATABASE_AT, TIMEOUT_AT, FIRST_OPTION };

enum { DEFAULT_TIMEOUT_MS = 1000 };

static size_t count_values(slice option) { return slice_is(option, "auth") ? 1 : slice_is(option, "auth2") ? 2 : 0; }

/* The position of the first word behind the option KEYS, or 0. */
static size_t find_key_list(const slice *args, size_t count) {
    for (size_t at = FIRST_OPTION; at + 1 < count; at += 1 + count_values(args[at]))
        if (slice_is(args[at], "keys")) return at + 1;
    return 0;
}

static bool is_credential(const call *call, size_t index) {
    return index > 1 && (count_values(call->args[index - 1]) || count_values(call->args[index - 2]) == 2);
}

static bool read_options(call *call, migration_plan *plan) {
    for (size_t at = FIRST_OPTION; at < call->count; at++) {
        slice word = call->args[at];
        size_t value_count = count_values(word);
        if (slice_is(word, "copy")) {
            plan->copies = true;
        } else if (slice_is(word, "replace")) {
            plan->replaces = true;
        } else if (value_count && at + value_count < call->count) {
            if (value_count == 2) plan->user = call->args[++at];
            plan->password = call->args[++at];
        } else if (!slice_is(word, "keys")) {
            call_syntax_error(call);
            return false;
        } else if (call->args[KEY_POSITION].length) {
            reply_error(call->reply,
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string");
            return false;
        } else {
            plan->keys = call->args + at + 1;
            plan->key_count = call->count - at - 1;
            break;
        }
    }
    return true;
}

static void migrate(call *call) {
    migration_plan plan = {.keys = &call->args[KEY_POSITION], .key_count = 1};
    if (!read_options(call, &plan) || !call_integer(call, call->args[TIMEOUT_AT], &plan.timeout_ms) ||
        !call_integer(call, call->args[DATABASE_AT], &plan.database))
        return;
    if (plan.timeout_ms <= 0) plan.timeout_ms = DEFAULT_TIMEOUT_MS;
    bool has_key = false;
    for (size_t i = 0; i < plan.key_count; i++) has_key |= call_read_any(call, plan.keys[i]).entry != NULL;
    if (!has_key)
        reply_status(call->reply, SLICE("NOKEY"));
    else if (endpoint_parse(&plan.target, call->args[HOST_AT], call->args[PORT_AT]))
        reply_error(call->reply, "IOERR error or timeout connecting to the client: invalid host or port");
    else if (dispatcher_admits_subscriptions(call))
        migration_begin(call->context, call, &plan);
}

static const char *const key_list_options[] = {"KEYS", NULL};

/* A script or a transaction could wait for the target only by holding up every client. */
static const command rows[] = {
    {"migrate", migrate, .arity = -6, .keys = KEY_AT(KEY_POSITION),
     .key_use = {KEY_POPPED, .find_key_list = find_key_list, .keywords = key_list_options, .keywords_from = -2},
     .flags = WRITES | LOCKS_KEYS | NOT_IN_SCRIPT | NOT_IN_MULTI, .categories = ACL_DANGEROUS,
     .is_secret = is_credential, .summary = "Move or copy keys to another Lapse, Redis or Valkey."},
    {0},
};

const command_family migrate_commands = {GROUP_GENERIC, rows};
