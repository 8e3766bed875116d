/* Commands for keys of any type. */
#include "server/commands/data.h"
#include "server/commands/shared/many_keys.h"
#include "server/commands/shared/scan.h"

static void del(call *call) {
    int64_t deleted = 0;
    for (size_t at = 1; at < call->count; at++) {
        call_prefetch_keys(call, 1, at, call->count, 1);
        key_ref key = call_find_any(call, call->args[at]);
        if (key.entry) {
            store_delete(&key, DELETED_BY_COMMAND);
            deleted++;
        } else {
            store_note_if_sampled(&key, SAMPLED_DELETE); /* a larger cache might still hold it */
        }
    }
    reply_integer(call->reply, deleted);
}

static void count_present(call *call, unsigned how) {
    int64_t present = 0;
    for (size_t at = 1; at < call->count; at++) {
        call_prefetch_keys(call, 1, at, call->count, 1);
        present += store_find(call->store, call->session->database, call->args[at], how).entry != NULL;
    }
    reply_integer(call->reply, present);
}

static void exists(call *call) { count_present(call, FIND_COUNTED); }

/* TOUCH updates LRU and LFU data even under CLIENT NO-TOUCH. */
static void touch(call *call) { count_present(call, FIND_COUNTED | FIND_USED); }

static void type(call *call) {
    const entry *found = call_peek(call, call->args[1]).entry;
    reply_status(call->reply, slice_of(found ? value_type_name(found->type) : "none"));
}

static bool find_source(call *call, key_ref *source) {
    *source = call_find_any(call, call->args[1]);
    if (!source->entry) reply_error(call->reply, "ERR no such key");
    return source->entry;
}

static void rename_key(call *call) {
    key_ref source;
    if (!find_source(call, &source)) return;
    key_ref target = call_find_any(call, call->args[2]);
    if (target.entry != source.entry) store_rename(&source, &target);
    reply_ok(call->reply);
}

static void renamenx(call *call) {
    key_ref source;
    if (!find_source(call, &source)) return;
    key_ref target = call_find_any(call, call->args[2]);
    reply_integer(call->reply, !target.entry);
    if (!target.entry) store_rename(&source, &target);
}

static bool differs_from_source(call *call, int database, slice key) {
    if (database != call->session->database || !slice_equals(key, call->args[1])) return true;
    reply_error(call->reply, "ERR source and destination objects are the same");
    return false;
}

static void move(call *call) {
    int database;
    if (!call_database(call, call->args[2], &database) || !differs_from_source(call, database, call->args[1])) return;
    key_ref source = call_find_any(call, call->args[1]);
    key_ref target = store_find(call->store, database, call->args[1], FIND_TO_WRITE);
    bool moves = source.entry && !target.entry;
    if (moves) store_rename(&source, &target);
    reply_integer(call->reply, moves);
}

static void copy(call *call) {
    int database = call->session->database;
    bool replaces = false;
    for (size_t at = 3; at < call->count; at++) {
        if (slice_is(call->args[at], "replace")) {
            replaces = true;
        } else if (slice_is(call->args[at], "db") && at + 1 < call->count) {
            if (!call_database(call, call->args[++at], &database)) return;
        } else {
            call_syntax_error(call);
            return;
        }
    }
    if (!differs_from_source(call, database, call->args[2])) return;
    key_ref source = store_find(call->store, call->session->database, call->args[1], FIND_COUNTED | FIND_USED);
    key_ref target = store_find(call->store, database, call->args[2], FIND_TO_WRITE);
    bool copies = source.entry && (replaces || !target.entry);
    if (copies) store_copy(&source, &target);
    reply_integer(call->reply, copies);
}

static size_t copy_growth_bytes(const call *call) {
    const entry *source = call_inspect(call, call->args[1]);
    const keyspace *keyspace = call->store->keyspaces[call->session->database];
    return source ? keyspace_entry_bytes(keyspace, source) + memory_footprint(call->args[2].length) : 0;
}

static void offer_key(void *context, const entry *entry) {
    scan *scan = context;
    if (!scan_selects(scan, entry_key(entry))) return;
    reply_bulk(scan->call->reply, entry_key(entry));
    scan->selected++;
}

typedef struct typed_scan {
    scan *scan;
    value_type type; /* TYPE_COUNT for a name that no type has */
} typed_scan;

static void offer_key_of_type(void *context, const entry *entry) {
    const typed_scan *typed = context;
    if (entry_type(entry) == typed->type) offer_key(typed->scan, entry);
}

static void scan_keys(call *call) {
    scan scan;
    if (!scan_begin(&scan, call, 1) || !scan_read_options(&scan, 2, NULL)) return;
    table_reader reader = {scan.cursor, .is_scan = true, .items_left = scan.items_left,
                           .buckets_left = scan.buckets_left};
    typed_scan typed = {&scan};
    while (scan.type && typed.type < TYPE_COUNT && !slice_is(*scan.type, value_type_name(typed.type))) typed.type++;
    if (scan.type)
        store_scan(call->store, call->session->database, &reader, offer_key_of_type, &typed);
    else
        store_scan(call->store, call->session->database, &reader, offer_key, &scan);
    scan.cursor = reader.cursor;
    scan_end(&scan);
}

static void keys(call *call) {
    scan scan = {call, .pattern = glob_prepare(call->args[1]), .mark = reply_mark(call->reply)};
    if (scan.pattern.middle.length) {
        store_scan(call->store, call->session->database, &(table_reader){0}, offer_key, &scan);
    } else {
        const entry *named = store_find_shown(call->store, call->session->database, call->args[1]);
        if (named) offer_key(&scan, named);
    }
    reply_header_at(call->reply, scan.mark, reply_array, scan.selected);
}

static void randomkey(call *call) {
    const entry *found = store_random_entry(call->store, call->session->database);
    if (found)
        reply_bulk(call->reply, entry_key(found));
    else
        reply_null(call->reply);
}

static const command rows[] = {
    {"del", del, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_DELETED}, .flags = WRITES,
     .summary = "Delete keys."},
    {"unlink", del, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_DELETED}, .flags = WRITES,
     .categories = ACL_FAST, .summary = "The same as DEL, which also frees large values in the background."},
    {"exists", exists, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_INSPECTED}, .flags = READS,
     .categories = ACL_FAST, .summary = "Count the keys that exist."},
    {"touch", touch, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_INSPECTED}, .flags = READS,
     .categories = ACL_FAST, .summary = "Count the keys that exist, and mark them as used."},
    {"type", type, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Get the type of a key's value."},
    {"rename", rename_key, .arity = 3, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_REPLACED},
     .flags = WRITES, .summary = "Rename a key, replacing any key of the new name."},
    {"renamenx", renamenx, .arity = 3, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_POPPED, KEY_CREATED},
     .flags = WRITES | FAST, .summary = "Rename a key unless the new name exists."},
    {"move", move, .arity = 3, .keys = KEY_AT(1), .flags = WRITES | FAST, .databases = DATABASES_AFTER_KEY,
     .summary = "Move a key to another database."},
    {"copy", copy, .arity = -3, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_READ, KEY_REPLACED},
     .flags = WRITES | GROWS, .event = EVENT_COPY_TO, .growth_bytes = copy_growth_bytes,
     .databases = DATABASES_AFTER_DB, .summary = "Copy a key's value and TTL to another key."},
    {"scan", scan_keys, .arity = -2, .flags = READS | NONDETERMINISTIC | TAKES_CURSOR,
     .summary = "List the keys, a few at a time."},
    {"keys", keys, .arity = 2, .flags = READS, .categories = ACL_DANGEROUS,
     .summary = "List all keys that match a pattern."},
    {"randomkey", randomkey, .arity = 1, .flags = READS | NONDETERMINISTIC, .summary = "Get the name of a random key."},
    {0},
};

const command_family key_commands = {GROUP_GENERIC, rows};
