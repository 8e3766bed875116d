/* Commands for whole databases, and TIME. */
#include "common/number.h"
#include "server/commands/data.h"
#include "server/dispatch/dispatcher.h"

static void select_database(call *call) {
    int database;
    if (!call_database(call, call->args[1], &database)) return;
    call->session->database = database;
    reply_ok(call->reply);
}

static bool is_index(call *call, slice text, const char *which) {
    int64_t index;
    if (parse_integer(text, &index) && index >= INT32_MIN && index <= INT32_MAX) return true;
    reply_error(call->reply, "ERR invalid %s DB index", which);
    return false;
}

static void swapdb(call *call) {
    int first, second;
    if (!is_index(call, call->args[1], "first") || !is_index(call, call->args[2], "second")) return;
    if (!call_database(call, call->args[1], &first) || !call_database(call, call->args[2], &second)) return;
    if (first != second) store_swap(call->store, first, second);
    reply_ok(call->reply);
}

static void dbsize(call *call) {
    reply_integer(call->reply, (int64_t)store_key_count(call->store, call->session->database));
}

/* SYNC and ASYNC are the same: the keys are gone at once, and a large database is freed in the background. */
static bool flush(call *call, int first, int last) {
    bool has_mode = call->count == 2 && (slice_is(call->args[1], "sync") || slice_is(call->args[1], "async"));
    if (call->count > 1 && !has_mode) {
        call_syntax_error(call);
        return false;
    }
    for (int database = first; database <= last; database++) store_flush(call->store, database);
    return true;
}

static void flushdb(call *call) {
    if (flush(call, call->session->database, call->session->database)) reply_ok(call->reply);
}

static void flushall(call *call) {
    const dispatcher *dispatcher = call->dispatcher;
    if (!flush(call, 0, call->store->database_count - 1)) return;
    store_flush_dictionaries(call->store);
    if (!dispatcher->after_flush || !dispatcher->after_flush(dispatcher->flush_context, call)) reply_ok(call->reply);
}

static void current_time(call *call) {
    int64_t unix_us = moment_unix_us(call->store->now);
    reply_array(call->reply, 2);
    reply_bulk_integer(call->reply, unix_us / 1000000);
    reply_bulk_integer(call->reply, unix_us % 1000000);
}

static const command server_rows[] = {
    {"swapdb", swapdb, .arity = 3, .flags = WRITES | FAST, .categories = ACL_KEYSPACE | ACL_DANGEROUS,
     .databases = DATABASES_NAMED, .summary = "Exchange the contents of two databases."},
    {"dbsize", dbsize, .arity = 1, .flags = READS | FAST, .categories = ACL_KEYSPACE,
     .summary = "Count the keys held, with dead ones that are not yet reclaimed."},
    {"flushdb", flushdb, .arity = -1, .flags = WRITES, .categories = ACL_KEYSPACE | ACL_DANGEROUS,
     .summary = "Delete all keys of the selected database."},
    {"flushall", flushall, .arity = -1, .flags = WRITES, .categories = ACL_KEYSPACE | ACL_DANGEROUS,
     .databases = DATABASES_ALL, .summary = "Delete all keys of all databases."},
    {"time", current_time, .arity = 1, .flags = SAME_ON_ANY_NODE | FAST | WHILE_LOADING,
     .summary = "Get the Unix time, by the primary's clock."},
    {0},
};

static const command connection_rows[] = {
    {"select", select_database, .arity = 2, .flags = SAME_ON_ANY_NODE | FAST | WHILE_LOADING,
     .databases = DATABASES_SELECTED, .summary = "Choose the connection's database."},
    {0},
};

const command_family database_commands = {GROUP_SERVER, server_rows};
const command_family select_commands = {GROUP_CONNECTION, connection_rows};
