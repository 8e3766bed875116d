/* Keys that must not change for a while, as those of a MIGRATE that is under way. A request that would write one stays
 * unread, and its client waits until a lock ends. Reads go on.
 *
 * Only the keys that a request names can be checked. So a locked key may still be changed by a script that does not
 * declare it, or by a blocked command that wakes, and the lock's owner has to observe the store for that. */
#pragma once

#include "server/dispatch/dispatcher.h"

struct client;

typedef struct key_locks {
    key_index keys;
    size_t count;            /* of locks */
    size_t stopping_scripts; /* of those that hold back every script that may write */
    list_node held;          /* clients, in the order that they came */
} key_locks;

typedef struct key_lock {
    subscriber keys; /* in the order in which they were added; their notes are for the lock's owner */
    bool stops_scripts;
} key_lock;

/* A command with LOCKS_KEYS waits while there are this many. */
enum { KEY_LOCK_LIMIT = 64 };

/* It holds no memory while there is no lock. */
void key_locks_init(key_locks *locks, dispatcher *dispatcher);

/* The lock must not move until it ends. */
void key_lock_begin(key_locks *locks, key_lock *lock);
void key_lock_end(key_locks *locks, key_lock *lock);

/* Returns NULL if the lock has the key already. */
static inline subscription *key_lock_add(key_locks *locks, key_lock *lock, int database, slice key) {
    return key_index_subscribe(&locks->keys, &lock->keys, database, key);
}

/* From now on the lock also holds back scripts that do not name its keys. */
void key_lock_stop_scripts(key_locks *locks, key_lock *lock);

/* Makes the client wait if this request has to. Returns whether it does. */
bool key_locks_hold(struct client *client, known_command *known, const slice *args, size_t count);
