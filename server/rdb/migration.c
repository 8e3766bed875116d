#include "server/rdb/migration.h"

#include <stdio.h>

#include "common/number.h"
#include "replication/handshake.h"
#include "server/rdb/dump.h"

enum {
    /* One turn dumps keys until it has this much, which takes well under a millisecond unless a single key is large. */
    TURN_BYTES = 64 * KIB,
    TURN_KEYS = 256,
    ROUND_LIMIT = 8,
    PAUSE_CHECK_MS = 10,
};

/* The note of each locked key. */
enum {
    KEY_IS_DUE = 1 << 0,         /* it has yet to be sent, or has changed since */
    KEY_AWAITS_RESTORE = 1 << 1, /* the reply to this command is still to come */
    KEY_AWAITS_DELETION = 1 << 2,
    KEY_IS_ON_TARGET = 1 << 3,
    KEY_IS_REFUSED = 1 << 4,
};

typedef struct migration {
    migrations *migrations;
    client *client;
    key_lock lock;
    bool copies, replaces;
    int64_t timeout_ms;

    target_link *target;
    bool is_untried;      /* the connection is from the pool, and may have been closed meanwhile */
    int greeting_length;  /* in commands */
    int greeting_awaited; /* no key is sent before those replies, or a failed SELECT would put it in database 0 */
    int64_t progress_ms;  /* when bytes last went or came */

    int round;
    list_node *next_to_send, *last_answered; /* among the lock's keys */
    size_t awaited_count;
    buffer error; /* the first, which is the caller's reply */
} migration;

static clients *clients_of(const migration *migration) { return migration->migrations->clients; }

static store *store_of(const migration *migration) { return clients_of(migration)->host.dispatcher->store; }

static subscription *key_at(list_node *node) { return CONTAINER_OF(node, subscription, in_subscriber); }

static key_ref find_key(const migration *migration, const subscription *locked, unsigned how) {
    database_key named = key_index_key(&clients_of(migration)->key_locks.keys, locked->topic);
    return store_find(store_of(migration), named.database, named.key, how);
}

/* Keeps the error unless there is an earlier one. Returns false. */
static bool fail(migration *migration, const char *format, ...) PRINTF_LIKE(2);
static bool fail(migration *migration, const char *format, ...) {
    if (migration->error.length) return false;
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&migration->error, format, arguments);
    va_end(arguments);
    return false;
}

static bool fail_on_link(migration *migration, const char *cause) {
    const frame_link *link = &migration->target->link;
    bool is_writing = link_has_output(link) || link->transport->is_connecting;
    return fail(migration, "IOERR error or timeout %s to target instance: %s", is_writing ? "writing" : "reading",
                cause);
}

static bool fail_on_target(migration *migration, slice line) {
    return fail(migration, "ERR Target instance replied with error: %.*s", (int)line.length - 1, line.data + 1);
}

/* Noticing changes */

/* The target expires keys and fields by itself, and an eviction only leaves nothing to delete. */
static bool is_change(event event) {
    return event != EVENT_KEYMISS && event != EVENT_EXPIRED && event != EVENT_HEXPIRED && event != EVENT_EVICTED;
}

static void make_due(migrations *migrations, int database, slice key) {
    topic *topic = key_index_topic(&migrations->clients->key_locks.keys, database, key);
    if (!topic) return;
    list_each (each, &topic->subscriptions, subscription, in_topic) each->note |= KEY_IS_DUE;
}

static void notice_quiet_change(void *migrations, const key_ref *changed) {
    make_due(migrations, changed->keyspace->database, changed->key);
}

static void notice_change(observer *observer, const record *notice) {
    migrations *migrations = CONTAINER_OF(observer, struct migrations, observer);
    if (notice->kind == RECORD_NOTICE && is_change(notice->event)) {
        make_due(migrations, notice->database, notice->key);
    } else if (notice->kind == RECORD_FLUSH || notice->kind == RECORD_SWAP) {
        list_each (caller, &migrations->callers, client, wait.node) {
            int database = caller->session.database;
            if (database != notice->database && (notice->kind != RECORD_SWAP || database != notice->number)) continue;
            migration *migration = caller->wait.context;
            list_each (each, &migration->lock.keys.subscriptions, subscription, in_subscriber) each->note |= KEY_IS_DUE;
        }
    }
}

static void observe_while_needed(migrations *migrations) {
    store *store = migrations->clients->host.dispatcher->store;
    bool is_needed = !list_is_empty(&migrations->callers);
    store_observe(store, &migrations->observer, is_needed);
    store->quiet_changes = (read_listener){is_needed ? notice_quiet_change : NULL, migrations};
}

/* Sending */

/* As with a reply, one dump at a time may be larger than the buffers' budget if the machine has room for it. */
static bool has_room(const migration *migration, size_t bytes) {
    const clients *clients = clients_of(migration);
    return bytes <= TURN_BYTES || buffers_have_room(clients, bytes) ||
           (clients->key_locks.count == 1 && buffers_admit_reply(&migration->client->session.reply, bytes));
}

/* The length goes in afterwards, so that a large payload does not exist twice. */
static bool append_payload(buffer *output, const key_ref *key) {
    size_t start = output->length;
    bool is_sound = dump_append_payload(output, key);
    char header[32];
    snprintf(header, sizeof header, "$%zu\r\n", output->length - start);
    buffer_insert(output, start, slice_of(header));
    buffer_append(output, SLICE("\r\n"));
    return is_sound;
}

/* Returns false, having queued nothing, if the value is damaged. */
static bool queue_restore(migration *migration, const key_ref *key, bool replaces) {
    frame_link *link = &migration->target->link;
    int64_t deadline_ms = entry_deadline_ms(key->entry);
    reply request = {link->output, 2};
    size_t start = link->output.length;
    reply_array(&request, replaces ? 5 : 4);
    reply_text(&request, "RESTORE");
    reply_bulk(&request, key->key);
    reply_bulk_integer(&request, deadline_ms == NEVER ? 0 : deadline_ms - key->store->now->ms);
    bool is_sound = append_payload(&request.bytes, key);
    if (replaces) reply_text(&request, "REPLACE");
    link->output = request.bytes;
    if (!is_sound) link->output.length = start;
    return is_sound;
}

static bool queue_key(migration *migration, subscription *locked) {
    key_ref key = find_key(migration, locked, 0);
    bool is_on_target = locked->note & KEY_IS_ON_TARGET;
    if (key.entry && !has_room(migration, keyspace_entry_bytes(key.keyspace, key.entry)))
        return fail(migration, "OOM the buffers have no room for the key's dump now");
    locked->note &= ~(uint64_t)KEY_IS_DUE;
    if (!key.entry && !is_on_target) return true;
    if (!key.entry)
        handshake_queue_command(&migration->target->link, (slice[]){SLICE("DEL"), key.key}, 2);
    else if (!queue_restore(migration, &key, migration->replaces || is_on_target))
        return fail(migration, "ERR the value of key '%.*s' " DAMAGED_VALUE, SLICE_QUOTE(key.key));
    locked->note |= key.entry ? KEY_AWAITS_RESTORE : KEY_AWAITS_DELETION;
    migration->awaited_count++;
    return true;
}

static bool is_due(const subscription *locked) { return (locked->note & (KEY_IS_DUE | KEY_IS_REFUSED)) == KEY_IS_DUE; }

static bool has_sent_round(const migration *migration) {
    return migration->next_to_send == &migration->lock.keys.subscriptions;
}

static bool may_queue(const migration *migration) {
    return !migration->greeting_awaited && !link_has_output(&migration->target->link) && !has_sent_round(migration);
}

static bool queue_keys(migration *migration) {
    const buffer *output = &migration->target->link.output;
    for (int left = TURN_KEYS; left && !has_sent_round(migration) && output->length < TURN_BYTES; left--) {
        subscription *locked = key_at(migration->next_to_send);
        if (is_due(locked) && !queue_key(migration, locked)) return false;
        migration->next_to_send = migration->next_to_send->next;
    }
    return true;
}

/* The clock is read again, so that the time of a long dump does not count against the target. */
static bool send_keys(migration *migration) {
    frame_link *link = &migration->target->link;
    bool has_dumped = may_queue(migration);
    if (has_dumped && !queue_keys(migration)) return false;
    size_t unsent_bytes = link->output.length - link->written;
    link_flush(link);
    if (!has_dumped && link->output.length - link->written == unsent_bytes) return true;
    clock_tick(clients_of(migration)->host.clock);
    migration->progress_ms = clients_of(migration)->host.clock->local_ms;
    return true;
}

static void begin_round(migration *migration) {
    migration->last_answered = &migration->lock.keys.subscriptions;
    migration->next_to_send = migration->last_answered->next;
}

/* Receiving */

static subscription *take_awaited_key(migration *migration) {
    do migration->last_answered = migration->last_answered->next;
    while (!(key_at(migration->last_answered)->note & (KEY_AWAITS_RESTORE | KEY_AWAITS_DELETION)));
    migration->awaited_count--;
    return key_at(migration->last_answered);
}

/* Returns false if the connection is of no more use. Whatever answers otherwise than a server would has stored
 * nothing. */
static bool take_reply(migration *migration, slice line) {
    bool is_error = slice_starts_with(line, SLICE("-")), is_expected = slice_equals(line, SLICE("+OK"));
    if (migration->greeting_awaited) {
        migration->greeting_awaited--;
        if (is_error) return fail_on_target(migration, line);
    } else {
        subscription *locked = take_awaited_key(migration);
        bool is_deletion = locked->note & KEY_AWAITS_DELETION;
        if (is_deletion) is_expected = slice_starts_with(line, SLICE(":"));
        locked->note = (locked->note & KEY_IS_DUE) | (!is_expected  ? KEY_IS_REFUSED
                                                      : is_deletion ? 0
                                                                    : KEY_IS_ON_TARGET);
        if (is_error) fail_on_target(migration, line);
    }
    return is_expected || is_error || fail_on_link(migration, "it does not answer as a Redis server does");
}

static bool awaits_reply(const migration *migration) { return migration->greeting_awaited || migration->awaited_count; }

static bool take_replies(migration *migration) {
    frame_link *link = &migration->target->link;
    if (link->has_news) migration->progress_ms = clients_of(migration)->host.clock->local_ms;
    migration->is_untried &= !link->has_news;
    link->has_news = false;
    for (slice line; awaits_reply(migration) && handshake_take_line(link, &line);)
        if (!take_reply(migration, slice_first(line, TARGET_REPLY_LIMIT_BYTES))) return false;
    size_t unread_bytes = link_unread(link).length;
    if (!awaits_reply(migration) && has_sent_round(migration)) return true;
    return unread_bytes <= (awaits_reply(migration) ? TARGET_REPLY_LIMIT_BYTES : 0) ||
           fail_on_link(migration, "it does not answer as a Redis server does");
}

/* Beginning and ending */

static void open_link(migration *migration, const endpoint *address, slice greeting) {
    migration->target = target_link_open(&migration->migrations->pool, address, greeting);
    migration->greeting_awaited = migration->greeting_length;
    migration->is_untried = false;
}

static void start_over(migration *migration) {
    target_link *old = migration->target;
    open_link(migration, &old->address, buffer_slice(&old->greeting));
    target_link_close(&migration->migrations->pool, old);
    list_each (each, &migration->lock.keys.subscriptions, subscription, in_subscriber) each->note = KEY_IS_DUE;
    migration->awaited_count = 0;
    begin_round(migration);
}

static void close_link(migration *migration) {
    if (migration->target) target_link_close(&migration->migrations->pool, migration->target);
    migration->target = NULL;
}

static void reply_unblocked(client *client) {
    reply_error(&client->session.reply,
                "IOERR error or timeout reading to target instance: CLIENT UNBLOCK has ended the wait");
}

static void release(client *client) {
    migration *migration = client->wait.context;
    migrations *migrations = migration->migrations;
    close_link(migration);
    key_lock_end(&migrations->clients->key_locks, &migration->lock);
    observe_while_needed(migrations);
    buffer_free(&migration->error);
    memory_free(migrations->pool.meter, migration, sizeof *migration);
}

static const wait_kind for_target = {reply_unblocked, release, .outlasts_input = true};

static void delete_moved_keys(migration *migration) {
    const char *refusal = dispatcher_write_refusal(clients_of(migration)->host.dispatcher);
    if (refusal) {
        fail(migration, "%s", refusal);
        return;
    }
    list_each (each, &migration->lock.keys.subscriptions, subscription, in_subscriber) {
        if (each->note != KEY_IS_ON_TARGET) continue;
        key_ref key = find_key(migration, each, FIND_TO_WRITE);
        if (key.entry) store_delete(&key, DELETED_BY_COMMAND);
    }
}

/* The reply waits until the deletions are safe, like that of any write. */
static void finish(migration *migration) {
    client *client = migration->client;
    if (!migration->copies) delete_moved_keys(migration);
    if (!migration->copies && client->clients->deferred.safe_offset != ALL_IS_SAFE)
        deferred_replies_add(client, client_output_end(client));
    reply *reply = blocking_take_reply(client);
    if (reply && migration->error.length)
        reply_error(reply, "%s", buffer_text(&migration->error));
    else if (reply)
        reply_ok(reply);
    blocking_end(client);
}

static bool has_due_keys(const migration *migration) {
    list_each (each, &migration->lock.keys.subscriptions, subscription, in_subscriber)
        if (is_due(each)) return true;
    return false;
}

/* Returns whether another round has begun. If not, the connection is given up. */
static bool end_round(migration *migration) {
    if (!migration->copies && has_due_keys(migration)) {
        if (++migration->round < ROUND_LIMIT) {
            key_lock_stop_scripts(&clients_of(migration)->key_locks, &migration->lock);
            begin_round(migration);
            return true;
        }
        fail(migration, "TRYAGAIN A key kept changing while it was sent, and stays here");
    }
    if (link_has_output(&migration->target->link)) close_link(migration);
    if (migration->target) target_pool_keep(&migration->migrations->pool, migration->target);
    migration->target = NULL;
    return false;
}

static bool is_round_over(const migration *migration) { return has_sent_round(migration) && !awaits_reply(migration); }

static int64_t deadline_ms(const migration *migration) {
    return saturating_add(migration->progress_ms + 1, migration->timeout_ms);
}

/* Returns false if the connection has failed. */
static bool exchange(migration *migration) {
    if (!take_replies(migration)) return false;
    if (is_round_over(migration)) return true;
    if (*migration->target->link.ended && migration->is_untried) start_over(migration);
    if (*migration->target->link.ended) return fail_on_link(migration, migration->target->link.ended);
    if (!send_keys(migration)) return false;
    return clients_of(migration)->host.clock->local_ms < deadline_ms(migration) ||
           fail_on_link(migration, "the timeout has passed");
}

/* During a pause the data has to stand still, so the keys are deleted after it. */
static int64_t advance(migration *migration) {
    if (migration->target && !exchange(migration)) close_link(migration);
    if (migration->target && !is_round_over(migration))
        return may_queue(migration) || *migration->target->link.ended ? 0 : deadline_ms(migration);
    const clients *clients = clients_of(migration);
    if (clients->pauses.scope && !migration->copies) return clients->host.clock->local_ms + PAUSE_CHECK_MS;
    if (migration->target && end_round(migration)) return 0;
    finish(migration);
    return NEVER;
}

int64_t migrations_run(migrations *migrations) {
    int64_t next_ms = NEVER;
    list_each (each, &migrations->callers, client, wait.node) {
        command_source *running = &migrations->clients->host.dispatcher->running, outer = *running;
        *running = (command_source){&each->session, each->last_command, each->last_command};
        int64_t wanted_ms = advance(each->wait.context);
        *running = outer;
        store_commit(migrations->clients->host.dispatcher->store);
        next_ms = MIN(next_ms, wanted_ms);
    }
    int64_t sweep_ms = target_pool_sweep(&migrations->pool);
    return MIN(next_ms, sweep_ms);
}

static void find_link(migration *migration, const migration_plan *plan) {
    reply greeting = {.protocol = 2};
    if (plan->password.data) {
        reply_array(&greeting, plan->user.data ? 3 : 2);
        reply_text(&greeting, "AUTH");
        if (plan->user.data) reply_bulk(&greeting, plan->user);
        reply_bulk(&greeting, plan->password);
    }
    reply_array(&greeting, 2);
    reply_text(&greeting, "SELECT");
    reply_bulk_integer(&greeting, plan->database);
    migration->greeting_length = plan->password.data ? 2 : 1;
    migration->target = target_pool_take(&migration->migrations->pool, &plan->target, buffer_slice(&greeting.bytes));
    migration->is_untried = true;
    if (!migration->target) open_link(migration, &plan->target, buffer_slice(&greeting.bytes));
    buffer_free(&greeting.bytes);
}

void migration_begin(migrations *migrations, const call *call, const migration_plan *plan) {
    key_locks *locks = &migrations->clients->key_locks;
    migration *begun = memory_allocate(migrations->pool.meter, sizeof *begun);
    *begun = (migration){migrations,
                         blocking_begin_call(call, &for_target, begun, 0),
                         .copies = plan->copies,
                         .replaces = plan->replaces,
                         .timeout_ms = plan->timeout_ms,
                         .progress_ms = migrations->pool.clock->local_ms,
                         .error.meter = migrations->pool.meter};
    list_append(&migrations->callers, &begun->client->wait.node);
    key_lock_begin(locks, &begun->lock);
    for (const slice *key = plan->keys; key < plan->keys + plan->key_count; key++) {
        subscription *locked =
            call_inspect(call, *key) ? key_lock_add(locks, &begun->lock, call->session->database, *key) : NULL;
        if (locked) locked->note = KEY_IS_DUE;
    }
    begin_round(begun);
    find_link(begun, plan);
    observe_while_needed(migrations);
}

void migrations_init(migrations *migrations, clients *clients, transport *(*dial)(void *, const endpoint *),
                     void *context) {
    *migrations = (struct migrations){
        clients, {clients->host.clock, clients->host.meter, dial, context}, .observer.tell = notice_change};
    list_init(&migrations->callers);
    list_init(&migrations->pool.idle);
}

void migrations_free(migrations *migrations) { target_pool_free(&migrations->pool); }
