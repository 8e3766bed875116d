/* Applies the commands that Redis or Valkey has written for its replicas or into its append-only log.
 *
 * They run through the ordinary handlers and the change layer, but are not admitted as a client's are: no user, role,
 * pause or `rename-command` stands in their way, and nothing is evicted for them. They see dead keys and fields as
 * live ones, and a deadline in the past is set like any other, since the server that wrote them deletes by commands.
 *
 * A transaction is applied only once its EXEC has come, and as one group. The first command that is unknown, fails or
 * would take the data past `maxmemory` ends the replay for good. Its transaction is undone. */
#pragma once

#include "server/dispatch/dispatcher.h"

typedef struct replayer replayer;

typedef enum replay_status {
    REPLAY_APPLIED,     /* call it again */
    REPLAY_NEEDS_BYTES, /* what is left is empty, or the start of a command or of a transaction */
    REPLAY_FAILED,
} replay_status;

/* It starts in database 0. */
replayer *replayer_create(dispatcher *dispatcher, meter *meter);
void replayer_destroy(replayer *replayer);

/* Applies and commits up to a few dozen commands, or one transaction, and takes them off the front of `bytes`. After a
 * failure, `bytes` starts with the command or transaction that has failed. The next call must be given what was left,
 * with any new bytes behind it; they may have moved. Lines that start with "#", as a log's annotations do, are skipped.
 */
replay_status replayer_step(replayer *replayer, slice *bytes);

/* Drops what it knows of bytes that were left, for a caller that will not give them again. */
void replayer_forget_rest(replayer *replayer);

/* Says that the commands are Redis 6's, whose XCLAIM keeps a deleted entry pending. */
void replayer_expect_redis_6(replayer *replayer);

/* Sets the database of the next commands. Returns false if there is no such database. */
bool replayer_select(replayer *replayer, int64_t database);

/* Whether a REPLCONF GETACK has come since this was last called. */
bool replayer_take_ack_request(replayer *replayer);

/* After a failure: whether a part of the transaction is left in the data, or of a whole script. A change to the
 * libraries cannot be undone. */
bool replayer_has_left_a_part(const replayer *replayer);

/* After a failure: one line with the command, its first key and the cause, without a full stop. */
const char *replayer_problem(replayer *replayer);
