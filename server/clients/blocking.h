/* Clients that wait inside a command, and their timeouts. A client that waits runs nothing else. */
#pragma once

#include "common/containers/list.h"
#include "common/containers/timers.h"
#include "server/dispatch/call.h"

struct client;
struct clients;

/* What a client can wait for. Whoever sees it happen replies, and calls blocking_end. */
typedef struct wait_kind {
    /* Replies that the time is up. NULL if the wait has no timeout, and CLIENT UNBLOCK may not end it. */
    void (*time_out)(struct client *client);
    /* Frees what the kind keeps for the client, however the wait ended. It may be NULL. */
    void (*release)(struct client *client);
    bool outlasts_input; /* a client that has stopped sending is not taken to have gone */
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

/* A timeout of 0 is none. */
void blocking_begin(struct client *client, const wait_kind *kind, void *context, int64_t timeout_ms);

/* Lets the client go on, if it was waiting. */
void blocking_end(struct client *client);

/* Ends a wait with this error, or with NULL as if its time were up. */
void blocking_interrupt(struct client *client, const char *error);

void blocking_time_out(struct clients *clients);
