#include "server/clients/key_locks.h"

#include "server/clients/clients.h"

static const wait_kind for_lock_to_end = {.outlasts_input = true, .is_before_command = true};

void key_locks_init(key_locks *locks, dispatcher *dispatcher) {
    *locks = (key_locks){key_index_make(dispatcher->store->host.secret, &dispatcher->subscription_memory)};
    list_init(&locks->held);
}

void key_lock_begin(key_locks *locks, key_lock *lock) {
    *lock = (key_lock){0};
    subscriber_init(&lock->keys);
    locks->count++;
}

/* The clients that another lock still applies to are held again when they try. */
void key_lock_end(key_locks *locks, key_lock *lock) {
    subscription_remove_all(&locks->keys.index, &lock->keys);
    locks->stopping_scripts -= lock->stops_scripts;
    if (--locks->count == 0) key_index_free(&locks->keys);
    list_each (each, &locks->held, client, wait.node) blocking_end(each);
}

void key_lock_stop_scripts(key_locks *locks, key_lock *lock) {
    locks->stopping_scripts += !lock->stops_scripts;
    lock->stops_scripts = true;
}

static bool would_write_locked_key(key_locks *locks, const call *call) {
    const known_command *known = call->known;
    if (!command_takes(known->row, call->count) ||
        !dispatcher_may_write(call->dispatcher, known, call->args, call->count))
        return false;
    if (known->row->flags & RUNS_SCRIPT && locks->stopping_scripts) return true;
    if (known->row->flags & LOCKS_KEYS && locks->count >= KEY_LOCK_LIMIT) return true;
    bool writes_whole_database = known->categories & ACL_KEYSPACE && !command_first_key(known->row);
    if (writes_whole_database) return true;

    /* Redis declares the keys of XREADGROUP as read-only, although it changes their groups. */
    unsigned unchanged = known->categories & ACL_STREAM ? 0 : KEY_RO;
    request_keys keys = request_find_keys(known, call->args, call->count);
    for (const key_run *run = keys.runs; run < keys.runs + keys.run_count; run++)
        for (size_t at = run->first; at < run->end && !(run->flags & unchanged); at += run->step)
            if (key_index_topic(&locks->keys, call->session->database, call->args[at])) return true;
    return false;
}

static bool must_wait(key_locks *locks, const call *call) {
    const transaction *transaction = &call->session->transaction;
    if (session_needs_auth(call->dispatcher, call->session)) return false;
    if (!transaction->is_open) return would_write_locked_key(locks, call);
    if (!(call->known->row->flags & RUNS_TRANSACTION)) return false;
    size_t offset = 0;
    for (struct call queued; command_queue_next(&transaction->queue, call, &offset, &queued);)
        if (would_write_locked_key(locks, &queued)) return true;
    return false;
}

bool key_locks_hold(client *client, known_command *known, const slice *args, size_t count) {
    key_locks *locks = &client->clients->key_locks;
    call call;
    call_init(&call, client->clients->host.dispatcher, &client->session, known, args, count, FROM_CLIENT);
    if (!must_wait(locks, &call)) return false;
    blocking_begin(client, &for_lock_to_end, NULL, 0);
    list_append(&locks->held, &client->wait.node);
    return true;
}
