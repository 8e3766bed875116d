/* MULTI, EXEC and WATCH. */
#pragma once

#include "server/dispatch/dispatcher.h"

extern const command_family transaction_commands;

/* Queues the call, and replies. */
void transaction_queue(call *call);

/* Drops the session's transaction and its watches, with their memory. */
void transaction_reset(dispatcher *dispatcher, session *session);

/* The dispatcher's observer, which spoils the transactions that watch a changed key. */
void transaction_notice(observer *watcher, const record *notice);
