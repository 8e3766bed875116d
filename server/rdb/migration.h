/* Moves keys to another server for MIGRATE, while the node goes on serving.
 *
 * The caller is blocked and its keys are locked (key_locks.h). Each key is dumped when the connection has room for it,
 * and sent as a RESTORE. A key is deleted here only if the target has answered OK and the key has not changed since its
 * dump, so whatever fails leaves it on one server or on both.
 *
 * A key that changes in spite of its lock is sent again in a further round, during which all scripts that may write
 * wait too. */
#pragma once

#include "server/clients/clients.h"
#include "server/rdb/target_link.h"

typedef struct migrations {
    clients *clients;
    target_pool pool;
    list_node callers; /* clients, each with its migration as its wait's context */
    observer observer;
} migrations;

typedef struct migration_plan {
    endpoint target;
    slice user, password; /* the data of each is NULL if it was not given */
    int64_t database, timeout_ms;
    bool copies, replaces;
    const slice *keys;
    size_t key_count;
} migration_plan;

/* `dial` and `context` are as in target_pool. */
void migrations_init(migrations *migrations, clients *clients, transport *(*dial)(void *, const endpoint *),
                     void *context);

/* The clients must have been destroyed. */
void migrations_free(migrations *migrations);

/* Blocks the call's client until the keys that exist have been moved. Ending that wait ends the migration. */
void migration_begin(migrations *migrations, const call *call, const migration_plan *plan);

/* Does one turn's work, which may delete keys. Returns when it next has work, on the local clock. */
int64_t migrations_run(migrations *migrations);
