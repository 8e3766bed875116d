/* What commands know of whoever sends them. A client has one, and so has a running script. */
#pragma once

#include "proto/reply.h"
#include "server/store/roster.h"

typedef struct transaction {
    bool is_open;
    bool is_refused; /* a command could not be queued */
    bool is_spoiled; /* a watched key has changed */
    bool may_write;  /* one of the queued commands */
    size_t count;
    buffer queue;
    roster_party watches;
} transaction;

typedef enum reply_mode { REPLY_ON, REPLY_OFF, REPLY_SKIP_NEXT } reply_mode;

typedef struct session {
    reply reply;
    reply_mode reply_mode;
    int database;
    const struct user *user;
    bool is_authenticated;
    bool is_restricted; /* there is something that its user may not do */
    bool is_subscribed;
    bool leaves_usage_alone; /* CLIENT NO-TOUCH */
    transaction transaction;
} session;

static inline void session_init(session *session, meter *meter) {
    *session = (struct session){.reply = {.bytes.meter = meter, .protocol = 2}, .transaction.queue.meter = meter};
    roster_party_init(&session->transaction.watches);
}
