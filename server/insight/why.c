#include "server/insight/why.h"

#include "server/clients/client.h"
#include "server/store/eviction/usage.h"
#include "server/store/eviction/victim.h"

enum {
    /* This bounds the time that a search or the growth of the ring takes, to a few milliseconds. */
    REMOVAL_LIMIT = 1 << 18,
    /* A flush of up to this many keys notes each. A larger one would stall the node, and push all else out. */
    LISTED_FLUSH_KEYS = 1024,
    IDLE_STEP_MS = 4,
};

typedef struct removal {
    uint64_t subject; /* see subject_of; for a whole database, its number, or the numbers of the two swapped */
    int64_t at_ms;
    uint64_t bytes : 55, is_whole_database : 1, reason : 8;
    uint32_t idle_steps;
    uint32_t caller; /* the low bits of its number, plus one; or 0 */
} removal;

static const char *const reason_names[] = {
    [REMOVED_BY_EXPIRY] = "expired", [REMOVED_BY_EVICTION] = "evicted", [REMOVED_BY_DELETE] = "deleted",
    [REMOVED_BY_RENAME] = "renamed", [REMOVED_BY_FLUSH] = "flushed",    [REMOVED_BY_SWAP] = "swapped",
};

static uint64_t subject_of(const key_ref *key) { return key->hash + (uint64_t)key->keyspace->database; }

/* Noting. */

static const removal_caller *find_caller(const removal_log *log, uint32_t caller) {
    return caller ? recent_at_age(&log->callers, (uint32_t)log->callers.added - caller) : NULL;
}

static uint8_t copy_text(char *to, size_t room, slice text) {
    text = slice_first(text, room);
    slice_copy(to, text);
    return (uint8_t)text.length;
}

static bool has_text(const char *held, size_t length, size_t room, slice text) {
    return slice_equals((slice){held, length}, slice_first(text, room));
}

/* A client that a replica has forwarded has the address, the name and the user of the real caller. */
static uint32_t note_caller(removal_log *log) {
    const command_source *source = &log->host->dispatcher->running;
    if (!source->session) return 0;
    const client *client = CONTAINER_OF(source->session, struct client, session);
    const char *command = source->command->name;
    const char *within = source->request == source->command ? NULL : source->request->name;
    const endpoint *peer = &client->transport->peer;
    slice host = slice_of(peer->host), user = buffer_slice(&client->session.user->name);
    slice name = buffer_slice(&client->name);

    /* An old caller is not shared, since it would be forgotten too soon after this removal. */
    uint32_t *cached =
        &log->caller_cache[(client->id * 7 + (uintptr_t)command / sizeof(known_command)) % CALLER_CACHE_SLOTS];
    const removal_caller *old = find_caller(log, *cached);
    if (old && (uint32_t)log->callers.added - *cached < log->callers.limit / 2 && old->command == command &&
        old->within == within && old->port == peer->port &&
        has_text(old->host, old->host_length, sizeof old->host, host) &&
        has_text(old->user, old->user_length, sizeof old->user, user) &&
        has_text(old->name, old->name_length, sizeof old->name, name))
        return *cached;

    removal_caller *added = recent_add(&log->callers);
    *added = (removal_caller){command, within, peer->port};
    added->host_length = copy_text(added->host, sizeof added->host, host);
    added->user_length = copy_text(added->user, sizeof added->user, user);
    added->name_length = copy_text(added->name, sizeof added->name, name);
    return *cached = (uint32_t)log->callers.added;
}

/* A rollback lowers the journal's count. */
static void drop_undone(removal_log *log) {
    uint64_t count = log->host->store->journal.noted_removals;
    if (count != log->removals.added) recent_truncate(&log->removals, count);
}

/* The caller fills in the rest of the removal where it lies. */
static inline removal *add(removal_log *log, uint64_t subject, uint32_t caller) {
    store *store = log->host->store;
    drop_undone(log);
    bool was_full = recent_is_full(&log->removals);
    removal *slot = recent_add(&log->removals);
    if (was_full) log->complete_since_ms = slot->at_ms;
    slot->subject = subject;
    slot->at_ms = store->now->ms;
    slot->caller = caller;
    store->journal.noted_removals++;
    return slot;
}

static void add_database(removal_log *log, uint64_t subject, removal_reason reason, uint32_t caller) {
    removal *added = add(log, subject, caller);
    *added = (removal){subject, added->at_ms, .is_whole_database = true, .reason = reason, .caller = caller};
}

static inline void add_key(removal_log *log, const key_ref *key, removal_reason reason, uint32_t caller) {
    bool was_looked_up = caller && reason != REMOVED_BY_FLUSH;
    int64_t idle_ms = was_looked_up ? store_idle_before_write_ms(key) : usage_idle_ms(key->store, key->entry);
    int64_t idle_steps = MAX(idle_ms, 0) / IDLE_STEP_MS;
    size_t bytes = keyspace_entry_bytes(key->keyspace, key->entry);
    removal *added = add(log, subject_of(key), caller);
    added->bytes = bytes;
    added->is_whole_database = false;
    added->reason = reason;
    added->idle_steps = (uint32_t)MIN(idle_steps, UINT32_MAX);
}

/* What a file that is being loaded removes was removed long ago. */
static bool is_replaying_files(const removal_log *log) {
    const dispatcher *dispatcher = log->host->dispatcher;
    return !dispatcher->running.session && dispatcher_is_loading(dispatcher);
}

static void note_key(void *context, const key_ref *key, removal_reason reason) {
    removal_log *log = context;
    if (is_replaying_files(log)) return;
    add_key(log, key, reason, reason == REMOVED_BY_EXPIRY || reason == REMOVED_BY_EVICTION ? 0 : note_caller(log));
}

static void note_flush(void *context, int database) {
    removal_log *log = context;
    store *store = log->host->store;
    keyspace *keyspace = store->keyspaces[database];
    if (!keyspace->table.count || is_replaying_files(log)) return;
    uint32_t caller = note_caller(log);
    if (keyspace->table.count > LISTED_FLUSH_KEYS || keyspace->table.buckets.count > LISTED_FLUSH_KEYS) {
        add_database(log, (uint64_t)database, REMOVED_BY_FLUSH, caller);
        return;
    }
    table_reader reader = {0};
    void *entries[TABLE_READ_LIMIT];
    for (size_t count; (count = table_read(&keyspace->table, &reader, entries));) {
        for (size_t i = 0; i < count; i++) {
            key_ref key = store_ref_of(store, keyspace, entries[i]);
            bool is_dead = entry_is_dead(key.entry, store->now->ms);
            add_key(log, &key, is_dead ? REMOVED_BY_EXPIRY : REMOVED_BY_FLUSH, is_dead ? 0 : caller);
        }
    }
}

static void note_swap(void *context, int database, int other) {
    removal_log *log = context;
    if (database == other || is_replaying_files(log)) return;
    add_database(log, (uint64_t)database << 32 | (uint64_t)other, REMOVED_BY_SWAP, note_caller(log));
}

static void forget_all(void *context) {
    removal_log *log = context;
    recent_free(&log->removals);
    recent_free(&log->callers);
    log->complete_since_ms = log->host->store->now->ms;
}

/* A quarter of the memory is for callers. Each ring gets a fifth less than its share, since the allocator rounds up. */
static void set_limits(removal_log *log) {
    size_t bytes = MIN(insight_budget_bytes(log->host, SHARE_WHY) / 5, REMOVAL_LIMIT * sizeof(removal) / 3);
    size_t limit = 3 * bytes / sizeof(removal);
    drop_undone(log);
    const removal *newest_lost = recent_at_age(&log->removals, limit);
    if (newest_lost) log->complete_since_ms = newest_lost->at_ms;
    recent_set_limit(&log->removals, limit);
    recent_set_limit(&log->callers, bytes / sizeof(removal_caller));
    log->maxmemory_bytes = log->host->store->host.options->maxmemory_bytes;
}

void removal_log_follow_budget(removal_log *log) {
    if (log->maxmemory_bytes != log->host->store->host.options->maxmemory_bytes) set_limits(log);
}

void removal_log_init(removal_log *log, insight_host *host) {
    *log = (removal_log){host,
                         {&host->memory, sizeof(removal)},
                         {&host->memory, sizeof(removal_caller)},
                         .complete_since_ms = host->store->now->ms};
    set_limits(log);
    host->store->removals = (removal_listener){note_key, note_flush, note_swap, forget_all, log};
}

void removal_log_free(removal_log *log) {
    log->host->store->removals = (removal_listener){0};
    forget_all(log);
}

/* Answering. */

/* Times are Unix milliseconds. A number that is not known, or does not apply, is WHY_UNKNOWN. */
enum { WHY_UNKNOWN = -1 };

typedef struct why_answer {
    /* "exists", "expired", "evicted", "deleted", "renamed", "flushed", "swapped" or "unknown" */
    const char *status;
    bool exists;
    int64_t bytes, idle_ms; /* now, or at the removal */
    int64_t remembers_since_ms;

    /* For a key that is gone. */
    int64_t at_ms;
    bool is_certain;              /* false if a large database was flushed, which may not have held the key */
    const removal_caller *caller; /* or NULL. It is valid until the data changes. */

    /* For a key that exists. */
    int64_t expires_at_ms, ttl_ms;
    bool has_rule_ttl;
    double eviction_rank; /* the share of the evictable keys that would go before it; negative if it cannot go */
} why_answer;

/* A swap explains the key's absence if the other database has it. Each swap costs a lookup, so long keys get none. */
static bool explains(const removal *noted, const key_ref *key, bool may_tell_swap) {
    if (!noted->is_whole_database) return noted->subject == subject_of(key);
    int database = key->keyspace->database;
    if (noted->reason == REMOVED_BY_FLUSH) return noted->subject == (uint64_t)database;
    int first = (int)(noted->subject >> 32), second = (int)(uint32_t)noted->subject;
    return may_tell_swap && (first == database || second == database) && key->key.length <= KIB &&
           store_locate(key->store, first == database ? second : first, key->key).entry;
}

static void explain_absent(const removal_log *log, const key_ref *key, const user *viewer, why_answer *answer) {
    /* A swap tells that another database has the key, and a database of -1 passes only users who may use all. */
    bool may_tell_swap = insight_may_show(viewer, -1, key->key);
    size_t age = 0;
    const removal *found = recent_at_age(&log->removals, age);
    while (found && !explains(found, key, may_tell_swap)) found = recent_at_age(&log->removals, ++age);
    if (!found) return;
    answer->status = reason_names[found->reason];
    answer->at_ms = moment_to_unix_ms(key->store->now, found->at_ms);
    answer->is_certain = !found->is_whole_database;
    answer->caller = find_caller(log, found->caller);
    if (found->is_whole_database) return;
    answer->bytes = (int64_t)found->bytes;
    answer->idle_ms = (int64_t)found->idle_steps * IDLE_STEP_MS;
}

static void explain_held(const key_ref *key, why_answer *answer) {
    store *store = key->store;
    int64_t deadline_ms = entry_deadline_ms(key->entry), now_ms = store->now->ms;
    answer->bytes = (int64_t)keyspace_entry_bytes(key->keyspace, key->entry);
    answer->idle_ms = MAX(usage_idle_ms(store, key->entry), 0);
    answer->is_certain = true;
    if (entry_is_dead(key->entry, now_ms)) { /* it has not been reclaimed yet */
        int64_t died_ms = deadline_ms == ALREADY_PAST ? now_ms : MIN(deadline_ms, now_ms);
        answer->status = reason_names[REMOVED_BY_EXPIRY];
        answer->at_ms = moment_to_unix_ms(store->now, died_ms);
        answer->idle_ms = MAX(answer->idle_ms - (now_ms - died_ms), 0);
        return;
    }
    answer->status = "exists";
    answer->exists = true;
    answer->has_rule_ttl = entry_has_rule_deadline(key->entry);
    if (store->host.options->maxmemory_bytes) answer->eviction_rank = victim_share_ahead(key);
    if (deadline_ms == NEVER) return;
    answer->expires_at_ms = moment_to_unix_ms(store->now, deadline_ms);
    answer->ttl_ms = deadline_ms - now_ms;
}

static why_answer explain(removal_log *log, int database, slice key, const user *viewer) {
    store *store = log->host->store;
    drop_undone(log);
    why_answer answer = {"unknown",
                         .bytes = WHY_UNKNOWN,
                         .idle_ms = WHY_UNKNOWN,
                         .remembers_since_ms = moment_to_unix_ms(store->now, log->complete_since_ms),
                         .at_ms = WHY_UNKNOWN,
                         .expires_at_ms = WHY_UNKNOWN,
                         .ttl_ms = WHY_UNKNOWN,
                         .eviction_rank = WHY_UNKNOWN};
    key_ref found = store_locate(store, database, key);
    if (found.entry)
        explain_held(&found, &answer);
    else
        explain_absent(log, &found, viewer, &answer);
    return answer;
}

static void reply_known(reply *reply, const char *name, int64_t value) {
    reply_text(reply, name);
    if (value == WHY_UNKNOWN)
        reply_null(reply);
    else
        reply_integer(reply, value);
}

/* Text without data is a null. */
static void reply_known_text(reply *reply, const char *name, slice text) {
    reply_text(reply, name);
    if (text.data)
        reply_bulk(reply, text);
    else
        reply_null(reply);
}

static void reply_caller(reply *reply, const removal_caller *caller) {
    endpoint address = {.port = caller ? caller->port : 0};
    if (caller) memcpy(address.host, caller->host, caller->host_length);
    endpoint_name named = endpoint_named(&address);
    slice none = {0};
    reply_known_text(reply, "command", caller ? slice_of(caller->command) : none);
    reply_known_text(reply, "within", caller && caller->within ? slice_of(caller->within) : none);
    reply_known_text(reply, "user", caller ? (slice){caller->user, caller->user_length} : none);
    reply_known_text(reply, "client_address", caller ? slice_of(named.text) : none);
    reply_known_text(reply, "client_name", caller ? (slice){caller->name, caller->name_length} : none);
}

static void reply_answer(reply *reply, const why_answer *answer) {
    reply_map(reply, answer->exists ? 8 : 11);
    reply_named_text(reply, "status", answer->status);
    reply_known(reply, "bytes", answer->bytes);
    reply_known(reply, "idle_ms", answer->idle_ms);
    if (answer->exists) {
        reply_known(reply, "expires_at_ms", answer->expires_at_ms);
        reply_known(reply, "ttl_ms", answer->ttl_ms);
        reply_named_integer(reply, "ttl_from_rule", answer->has_rule_ttl);
        reply_text(reply, "eviction_rank");
        if (answer->eviction_rank < 0)
            reply_null(reply);
        else
            reply_double(reply, answer->eviction_rank);
    } else {
        reply_known(reply, "at_ms", answer->at_ms);
        reply_named_integer(reply, "certain", answer->is_certain);
        reply_caller(reply, answer->caller);
    }
    reply_known(reply, "remembers_since_ms", answer->remembers_since_ms);
}

void why_command(removal_log *log, call *call) {
    if (!insight_admits(call)) return;
    why_answer answer = explain(log, call->session->database, call->args[2], insight_viewer(call));
    reply_answer(call->reply, &answer);
}

static int64_t read_count(const void *module) {
    const removal_log *log = module;
    uint64_t undone = log->removals.added - log->host->store->journal.noted_removals;
    return (int64_t)(log->removals.count - MIN(undone, log->removals.count));
}

static int64_t read_reach(const void *module) {
    const removal_log *log = module;
    return MAX(log->host->store->now->ms - log->complete_since_ms, 0) / 1000;
}

const metric removal_log_metrics[] = {
    {"Stats", "remembered_removals", METRIC_GAUGE, .read = read_count,
     .help = "The removals of keys that LAPSE WHY remembers."},
    {"Stats", "remembered_removals_seconds", METRIC_GAUGE, .read = read_reach,
     .help = "How far back it remembers all of them."},
    {0},
};
