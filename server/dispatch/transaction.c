#include "server/dispatch/transaction.h"

#include "server/dispatch/transaction_room.h"

/* The note of a watch. */
enum { KEY_WAS_ABSENT, KEY_WAS_ALIVE };

static transaction *transaction_of(const subscription *watch) {
    return CONTAINER_OF(watch->subscriber, transaction, watches);
}

static bool is_alive(dispatcher *dispatcher, const topic *topic) {
    database_key watched = key_index_key(&dispatcher->watches, topic);
    const entry *entry = store_locate(dispatcher->store, watched.database, watched.key).entry;
    return entry && !entry_is_dead(entry, dispatcher->store->now->ms);
}

/* Reclaiming a key that was dead when it was watched changes nothing that the session could see. */
static void spoil_watchers(const topic *topic, bool even_if_absent) {
    list_each (watch, &topic->subscriptions, subscription, in_topic)
        transaction_of(watch)->is_spoiled |= even_if_absent || watch->note == KEY_WAS_ALIVE;
}

static void notice_whole_database(dispatcher *dispatcher, const record *notice) {
    dictionary_walk walk = {0};
    for (topic *topic; (topic = dictionary_next(&dispatcher->watches.index.topics, &walk));) {
        int database = key_index_key(&dispatcher->watches, topic).database;
        if (database == notice->database || (notice->kind == RECORD_SWAP && database == notice->number))
            spoil_watchers(topic, is_alive(dispatcher, topic));
    }
}

void transaction_notice(observer *watcher, const record *notice) {
    dispatcher *dispatcher = CONTAINER_OF(watcher, struct dispatcher, watcher);
    if (notice->kind == RECORD_FLUSH || notice->kind == RECORD_SWAP) notice_whole_database(dispatcher, notice);
    if (notice->kind != RECORD_NOTICE || notice->event == EVENT_KEYMISS) return;
    topic *topic = key_index_topic(&dispatcher->watches, notice->database, notice->key);
    if (topic) spoil_watchers(topic, notice->event != EVENT_EXPIRED);
}

static void stop_watching(dispatcher *dispatcher, transaction *transaction) {
    subscription_remove_all(&dispatcher->watches.index, &transaction->watches);
    transaction->is_spoiled = false;
    store_observe(dispatcher->store, &dispatcher->watcher, !subscription_index_is_empty(&dispatcher->watches.index));
}

void transaction_reset(dispatcher *dispatcher, session *session) {
    transaction *transaction = &session->transaction;
    stop_watching(dispatcher, transaction);
    command_queue_clear(&transaction->queue);
    transaction->is_open = transaction->is_refused = transaction->may_write = transaction->may_change = false;
}

void transaction_queue(call *call) {
    transaction *transaction = &call->session->transaction;
    if (!transaction->is_refused) command_queue_add(&transaction->queue, call);
    transaction->may_change |= !command_only_reads(call->known->row);
    transaction->may_write |= dispatcher_may_write(call->dispatcher, call->known, call->args, call->count);
    reply_status(call->reply, SLICE("QUEUED"));
}

/* The node's role may have changed since the commands were queued. This also shows them to the room. */
static const char *refusal_to_queue(const call *exec, transaction_room *room) {
    size_t offset = 0;
    for (call queued; command_queue_next(&exec->session->transaction.queue, exec, &offset, &queued);) {
        const char *refusal = dispatcher_refusal(&queued);
        if (refusal) return refusal;
        transaction_room_expect(room, &queued);
    }
    return NULL;
}

static bool is_spoiled(dispatcher *dispatcher, const transaction *transaction) {
    list_each (watch, &transaction->watches.subscriptions, subscription, in_subscriber)
        if (watch->note == KEY_WAS_ALIVE && !is_alive(dispatcher, watch->topic)) return true;
    return transaction->is_spoiled;
}

/* Judges the queued commands from this offset on by forecast. */
static room_verdict judge_rest(const call *exec, transaction_room *room, const command_queue *queue, size_t offset) {
    growth_forecast forecast = growth_forecast_make(exec->store);
    for (call queued; command_queue_next(queue, exec, &offset, &queued);) growth_forecast_add(&forecast, &queued);
    return transaction_room_commit(room, growth_forecast_finish(&forecast));
}

/* Returns ROOM_ENOUGH, or why all has to be undone. */
static room_verdict run_commands(const call *exec, transaction_room *room, const command_queue *queue) {
    size_t offset = 0;
    call queued;
    for (size_t start = 0; command_queue_next(queue, exec, &offset, &queued); start = offset) {
        room_verdict verdict = transaction_room_check(room, &queued);
        if (verdict == ROOM_NEEDS_FORECAST) verdict = judge_rest(exec, room, queue, start);
        if (verdict != ROOM_ENOUGH && room->is_undoable) return verdict;

        /* An earlier command may have been REPLICAOF, AUTH or ACL SETUSER. */
        const char *refusal = dispatcher_denial(&queued);
        if (!refusal) refusal = dispatcher_refusal(&queued);
        if (!refusal && verdict != ROOM_ENOUGH) refusal = OOM_ERROR;
        if (refusal)
            reply_error(exec->reply, "%s", refusal);
        else
            dispatcher_run(&queued);
    }
    return room->is_undoable ? transaction_room_commit(room, 0) : ROOM_ENOUGH;
}

static void run_queue(call *exec, transaction_room *room) {
    session *session = exec->session;
    int database = session->database; /* the only state of a session that an undoable command changes */
    size_t mark = reply_mark(exec->reply);
    command_queue queue = session->transaction.queue;
    reply_array(exec->reply, queue.count);
    session->transaction.queue = command_queue_make(queue.commands.meter);
    transaction_reset(exec->dispatcher, session);

    transaction_room_begin(room);
    exec->store->arguments = &queue.arguments;
    room_verdict verdict = run_commands(exec, room, &queue);
    exec->store->arguments = NULL;
    transaction_room_end(room);
    if (verdict != ROOM_ENOUGH) {
        session->database = database;
        reply_truncate(exec->reply, mark);
        transaction_room_reply(room, verdict, exec->reply);
    }
    command_queue_clear(&queue);
}

static void exec(call *call) {
    transaction *transaction = &call->session->transaction;
    if (!transaction->is_open) {
        reply_error(call->reply, "ERR EXEC without MULTI");
        return;
    }
    transaction_room room = {.store = call->store};
    const char *refusal = transaction->is_refused || transaction->is_spoiled ? NULL : refusal_to_queue(call, &room);
    if (transaction->is_refused)
        reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    else if (refusal)
        reply_error(call->reply, "EXECABORT Transaction discarded because of: %s", refusal);
    else if (is_spoiled(call->dispatcher, transaction))
        reply_null_array(call->reply);
    else
        run_queue(call, &room);
    transaction_reset(call->dispatcher, call->session);
}

static void multi(call *call) {
    if (call->session->transaction.is_open) {
        reply_error(call->reply, "ERR MULTI calls can not be nested");
        return;
    }
    call->session->transaction.is_open = true;
    reply_ok(call->reply);
}

static void discard(call *call) {
    if (!call->session->transaction.is_open) {
        reply_error(call->reply, "ERR DISCARD without MULTI");
        return;
    }
    transaction_reset(call->dispatcher, call->session);
    reply_ok(call->reply);
}

static void watch(call *call) {
    session *session = call->session;
    dispatcher *dispatcher = call->dispatcher;
    if (session->transaction.is_open) {
        reply_error(call->reply, "ERR WATCH inside MULTI is not allowed");
        return;
    }
    if (!dispatcher_admits_interests(call)) {
        session->transaction.is_spoiled = true; /* the client may have sent its transaction already */
        return;
    }
    for (size_t i = 1; i < call->count; i++) {
        subscription *added =
            key_index_subscribe(&dispatcher->watches, &session->transaction.watches, session->database, call->args[i]);
        if (added) added->note = is_alive(dispatcher, added->topic) ? KEY_WAS_ALIVE : KEY_WAS_ABSENT;
    }
    store_observe(call->store, &dispatcher->watcher, true);
    reply_ok(call->reply);
}

/* It is UNDOABLE because EXEC has dropped the watches before it runs the queue. */
static void unwatch(call *call) {
    stop_watching(call->dispatcher, &call->session->transaction);
    reply_ok(call->reply);
}

enum { CONTROL = NOT_IN_SCRIPT | WHILE_LOADING };

static const command rows[] = {
    {"multi", multi, .arity = 1, .flags = CONTROL | NOT_QUEUED | FAST | WHILE_BUSY, .summary = "Start a transaction."},
    {"exec", exec, .arity = 1, .flags = CONTROL | NOT_QUEUED | RUNS_TRANSACTION,
     .summary = "Run the commands of a transaction."},
    {"discard", discard, .arity = 1, .flags = CONTROL | NOT_QUEUED | FAST | WHILE_BUSY,
     .summary = "Drop a transaction."},
    {"watch", watch, .arity = -2, .keys = KEYS_FROM(1), .key_use = {KEY_INSPECTED},
     .flags = CONTROL | NOT_QUEUED | FAST,
     .summary = "Make the next transaction fail if one of these keys changes first."},
    {"unwatch", unwatch, .arity = 1, .flags = CONTROL | FAST | WHILE_BUSY | UNDOABLE,
     .summary = "Stop watching all keys."},
    {0},
};

const command_family transaction_commands = {GROUP_TRANSACTIONS, rows};
