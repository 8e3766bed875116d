/* MULTI, EXEC and WATCH. */
#pragma once

#include "server/dispatch/dispatcher.h"

extern const command_family transaction_commands;

/* Queues the call, and replies. */
void transaction_queue(call *call);

/* Drops the session's transaction and its watches, with their memory. */
void transaction_reset(dispatcher *dispatcher, session *session);

/* The store calls this for each change. It makes the transactions that watch the changed key fail at EXEC. */
void transaction_on_change(observer *watcher, const record *notice);
