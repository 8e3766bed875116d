/* The state that lasts from one command to the next: database, user, transaction and reply. Each client has a session,
 * and so has a running script. */
#pragma once

#include "proto/reply.h"
#include "server/dispatch/command_queue.h"
#include "server/store/subscription_index.h"

typedef struct transaction {
    bool is_open;
    bool is_refused;         /* a command could not be queued */
    bool is_dirty;           /* a watched key has changed */
    bool may_write;          /* a queued command may write */
    bool may_change;         /* a queued command does more than read keys */
    bool watches_on_primary; /* a WATCH has been forwarded, so only the primary can run EXEC */
    bool rewrites_config;    /* CONFIG REWRITE is queued, or is in the transaction that is running */
    int64_t database;        /* the session's, once the queued commands have run */
    command_queue queue;
    subscriber watches;
} transaction;

/* Call this when a command is refused. An open transaction will fail at EXEC, so its queue is freed at once. */
static inline void transaction_refuse(transaction *transaction) {
    transaction->is_refused |= transaction->is_open;
    command_queue_clear(&transaction->queue);
}

typedef enum reply_mode { REPLY_ON, REPLY_OFF, REPLY_SKIP_NEXT } reply_mode;

typedef struct session {
    reply reply;
    reply_mode reply_mode;
    buffer kept_pushes; /* what the running request sends although its reply is dropped: see call_keep_pushes */
    bool (*may_grow_reply)(reply *reply, size_t length); /* limits read-only commands' replies; may be NULL */
    int database;
    const struct user *user;
    bool is_authenticated;
    bool gave_password; /* and its user needs one */
    bool is_restricted; /* the user lacks some right, so calls need ACL checks */
    bool is_subscribed;
    bool is_no_touch;       /* CLIENT NO-TOUCH */
    bool follows_redirects; /* CLIENT CAPA REDIRECT */
    bool reads_on_replica;  /* READONLY: a replica redirects only its writes */
    transaction transaction;
} session;

static inline void session_init(session *session, meter *meter) {
    *session = (struct session){.reply = {.bytes.meter = meter, .protocol = 2, .shared.items.meter = meter},
                                .kept_pushes.meter = meter,
                                .transaction.queue = command_queue_make(meter)};
    subscriber_init(&session->transaction.watches);
}
