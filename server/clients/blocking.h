/* Clients that are blocked inside a command, and their timeouts. A blocked client runs nothing else. */
#pragma once

#include "common/containers/list.h"
#include "common/containers/timers.h"
#include "server/dispatch/call.h"

struct client;
struct clients;

/* One reason to block, such as a key or a snapshot. The module that sees the awaited event writes the reply, and calls
 * blocking_end. */
typedef struct wait_kind {
    /* Replies that the time is up. NULL if the wait has no timeout, and CLIENT UNBLOCK may not end it. */
    void (*time_out)(struct client *client);
    /* Frees what the kind keeps for the client, however the wait ended. It may be NULL. */
    void (*release)(struct client *client);
    bool outlasts_input;      /* the wait goes on after the client has shut down its sending side */
    const char *needed_right; /* a command that the user must stay allowed to run, or the client is closed; or NULL */
    bool is_before_command;   /* the client's request has not begun, and is still in its input */
    /* For a wait that the primary can take over: appends the request that would wait in the same way, and returns for
     * how much of its timeout it has waited. Otherwise NULL. */
    int64_t (*write_request)(const struct client *client, buffer *request);
    /* For a wait on another node: has that node do what CLIENT UNBLOCK asks for. Otherwise NULL. */
    void (*pass_unblock_on)(struct client *client, bool with_error);
    /* Likewise: tells that node that the client has shut down its sending side. */
    void (*pass_end_on)(struct client *client);
} wait_kind;

typedef struct wait {
    const wait_kind *kind; /* NULL if the client does not wait */
    void *context;
    timer timeout; /* on the local clock; it may be due NEVER */

    /* These are for the kind to use. */
    list_node node; /* it is unlinked when the wait ends */
    uint64_t offset;
    int64_t count;
} wait;

/* Blocks the client. A timeout of 0 means none. */
void blocking_begin(struct client *client, const wait_kind *kind, void *context, int64_t timeout_ms);

/* Blocks the client that has made this call, whose reply is written when the wait ends. */
struct client *blocking_begin_call(const call *call, const wait_kind *kind, void *context, int64_t timeout_ms);

/* Where to write that reply, just before blocking_end. NULL if CLIENT REPLY drops it. */
reply *blocking_take_reply(struct client *client);

/* Unblocks the client, if it is blocked. Writes no reply. */
void blocking_end(struct client *client);

/* Ends a wait with this error, or with NULL as if its time were up. */
void blocking_interrupt(struct client *client, const char *error);

/* CLIENT UNBLOCK. Returns whether it may end the client's wait. */
bool blocking_unblock(struct client *client, bool with_error);

/* Ends a wait whose kind has `write_request`, and has the client send that request again. */
void blocking_repeat(struct client *client);

void blocking_time_out(struct clients *clients);
