#include "server/dispatch/transaction.h"

#include "common/number.h"
#include "server/dispatch/transaction_memory.h"

/* The `note` of a watch's subscription is this, or else the next deadline of the key or a field of it, as of WATCH. */
enum { KEY_WAS_ABSENT = 0 };

static transaction *transaction_of(const subscription *watch) {
    return CONTAINER_OF(watch->subscriber, transaction, watches);
}

static const entry *find_live(dispatcher *dispatcher, const topic *topic) {
    database_key watched = key_index_key(&dispatcher->watches, topic);
    const entry *entry = store_locate(dispatcher->store, watched.database, watched.key).entry;
    return entry && !entry_is_dead(entry, dispatcher->store->now->ms) ? entry : NULL;
}

/* Makes the transactions that watch this key fail. Deleting a key that had already expired at WATCH is no visible
 * change, so that passes false for `even_if_absent`. */
static void mark_watchers_dirty(const topic *topic, bool even_if_absent) {
    list_each (watch, &topic->subscriptions, subscription, in_topic)
        transaction_of(watch)->is_dirty |= even_if_absent || watch->note != KEY_WAS_ABSENT;
}

static void notice_whole_database(dispatcher *dispatcher, const record *notice) {
    dictionary_walk walk = {0};
    for (topic *topic; (topic = dictionary_next(&dispatcher->watches.index.topics, &walk));) {
        int database = key_index_key(&dispatcher->watches, topic).database;
        if (database == notice->database || (notice->kind == RECORD_SWAP && database == notice->number))
            mark_watchers_dirty(topic, find_live(dispatcher, topic));
    }
}

void transaction_on_change(observer *watcher, const record *notice) {
    dispatcher *dispatcher = CONTAINER_OF(watcher, struct dispatcher, watcher);
    if (notice->kind == RECORD_FLUSH || notice->kind == RECORD_SWAP) notice_whole_database(dispatcher, notice);
    if (notice->kind != RECORD_NOTICE || event_descriptions[notice->event].is_only_announced) return;
    topic *topic = key_index_topic(&dispatcher->watches, notice->database, notice->key);
    if (topic) mark_watchers_dirty(topic, notice->event != EVENT_EXPIRED);
}

static void stop_watching(dispatcher *dispatcher, transaction *transaction) {
    dispatcher->watching_sessions -= transaction->watches.count != 0;
    subscription_remove_all(&dispatcher->watches.index, &transaction->watches);
    transaction->is_dirty = transaction->watches_on_primary = false;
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
    if (call->known->row->flags & ADMIN && strcmp(call_name(call), "config|rewrite") == 0)
        transaction->rewrites_config = true;
    int64_t selected;
    if (call->known->row->databases == DATABASES_SELECTED && parse_integer(call->args[1], &selected))
        transaction->database = selected;
    buffer_append(&call->reply->bytes, SLICE("+QUEUED\r\n"));
}

/* The node may have become a replica since the commands were queued. */
static const char *redirect_queue(const call *exec) {
    const session *session = exec->session;
    unsigned flags = 0;
    size_t offset = 0;
    for (call queued;
         session->follows_redirects && command_queue_next(&session->transaction.queue, exec, &offset, &queued);)
        flags |= queued.known->row->flags;
    return dispatcher_redirection(exec->dispatcher, session, flags);
}

/* Checks the queued commands again, since the node's role may have changed, and notes what each may add. */
static const char *recheck_queue(const call *exec, transaction_memory *memory) {
    size_t offset = 0;
    for (call queued; command_queue_next(&exec->session->transaction.queue, exec, &offset, &queued);) {
        const char *refusal = dispatcher_refusal(&queued);
        if (refusal) return refusal;
        transaction_memory_expect(memory, &queued);
    }
    return NULL;
}

static bool has_watched_key_changed(dispatcher *dispatcher, const transaction *transaction) {
    list_each (watch, &transaction->watches.subscriptions, subscription, in_subscriber)
        if (watch->note != KEY_WAS_ABSENT && (int64_t)watch->note <= dispatcher->store->now->ms) return true;
    return transaction->is_dirty || transaction->watches_on_primary;
}

/* Ends the undo log, if an estimate says that the queued commands from `offset` on will fit. */
static memory_check check_rest_by_estimate(const call *exec, transaction_memory *memory, const command_queue *queue,
                                           size_t offset) {
    growth_estimate estimate = growth_estimate_make(exec->store);
    for (call queued; command_queue_next(queue, exec, &offset, &queued);) growth_estimate_add(&estimate, &queued);
    return transaction_memory_commit(memory, growth_estimate_finish(&estimate));
}

/* Returns MEMORY_FITS, or the reason why the whole transaction must be undone. */
static memory_check run_commands(const call *exec, transaction_memory *memory, const command_queue *queue) {
    size_t offset = 0;
    call queued;
    for (size_t start = 0; command_queue_next(queue, exec, &offset, &queued); start = offset) {
        memory_check result = transaction_memory_check(memory, &queued);
        if (result == MEMORY_NEEDS_ESTIMATE) result = check_rest_by_estimate(exec, memory, queue, start);
        if (result != MEMORY_FITS && memory->is_undoable) return result;

        /* An earlier command may have been REPLICAOF, AUTH or ACL SETUSER. */
        const char *refusal = dispatcher_denial(&queued);
        if (!refusal) refusal = dispatcher_refusal(&queued);
        if (!refusal && result != MEMORY_FITS) refusal = OOM_ERROR;
        if (refusal)
            reply_error(exec->reply, "%s", refusal);
        else
            dispatcher_run(&queued);
    }
    return memory->is_undoable ? transaction_memory_commit(memory, 0) : MEMORY_FITS;
}

static void run_queue(call *exec, transaction_memory *memory) {
    session *session = exec->session;
    int database = session->database; /* the only state of a session that an undoable command changes */
    size_t mark = reply_mark(exec->reply);
    command_queue queue = session->transaction.queue;
    reply_array(exec->reply, queue.count);
    session->transaction.queue = command_queue_make(queue.commands.meter);
    transaction_reset(exec->dispatcher, session);

    transaction_memory_begin(memory);
    exec->store->arguments = &queue.arguments;
    memory_check result = run_commands(exec, memory, &queue);
    exec->store->arguments = NULL;
    transaction_memory_end(memory);
    if (result != MEMORY_FITS) {
        session->database = database;
        reply_truncate(exec->reply, mark);
        transaction_memory_reply(memory, result, exec->reply);
    }
    command_queue_clear(&queue);
}

static void exec(call *call) {
    transaction *transaction = &call->session->transaction;
    if (!transaction->is_open) {
        reply_error(call->reply, "ERR EXEC without MULTI");
        return;
    }
    transaction_memory memory = {.store = call->store};
    const char *refusal = transaction->is_refused || transaction->is_dirty ? NULL : recheck_queue(call, &memory);
    const char *redirection = redirect_queue(call);
    if (transaction->is_refused)
        reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    else if (redirection)
        reply_error(call->reply, "%s", redirection);
    else if (refusal)
        reply_error(call->reply, "EXECABORT Transaction discarded because of: %s", refusal);
    else if (has_watched_key_changed(call->dispatcher, transaction))
        reply_null_array(call->reply);
    else
        run_queue(call, &memory);
    transaction_reset(call->dispatcher, call->session);
}

static void multi(call *call) {
    if (call->session->transaction.is_open) {
        reply_error(call->reply, "ERR MULTI calls can not be nested");
        return;
    }
    call->session->transaction.is_open = true;
    call->session->transaction.rewrites_config = false;
    call->session->transaction.database = call->session->database;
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
    if (!dispatcher_admits_subscriptions(call)) {
        session->transaction.is_dirty = true; /* the client may have sent its transaction already */
        return;
    }
    dispatcher->watching_sessions += session->transaction.watches.count == 0;
    for (size_t i = 1; i < call->count; i++) {
        subscription *added =
            key_index_subscribe(&dispatcher->watches, &session->transaction.watches, session->database, call->args[i]);
        const entry *watched = added ? find_live(dispatcher, added->topic) : NULL;
        if (watched) added->note = (uint64_t)entry_next_deadline_ms(watched, call->store->now->ms);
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
     .flags = NEEDS_PRIMARY | CONTROL | NOT_QUEUED | FAST,
     .summary = "Make the next transaction fail if one of these keys changes first."},
    {"unwatch", unwatch, .arity = 1, .flags = SAME_ON_ANY_NODE | CONTROL | FAST | WHILE_BUSY | UNDOABLE,
     .summary = "Stop watching all keys."},
    {0},
};

const command_family transaction_commands = {GROUP_TRANSACTIONS, rows};
