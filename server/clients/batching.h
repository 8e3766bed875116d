/* Runs requests a batch at a time: parse them all, prefetch what they will look up, and only then run them in order.
 *
 * Parsing runs ahead and consumes nothing. If a client turns out to have to stop, the rest of its requests are put
 * back. */
#pragma once

#include "proto/request.h"
#include "server/dispatch/dispatcher.h"
#include "server/store/prefetch.h"

struct clients;

enum { BATCH_REQUESTS = PREFETCH_LIMIT };

typedef struct request {
    struct client *client;
    size_t first_argument, count; /* among the parser's arguments */
    size_t length;                /* in the client's input; 0 if it is malformed */
    known_command *known;
} request;

typedef struct request_batch {
    request_parser parser;
    request requests[BATCH_REQUESTS];
    size_t count, next;
} request_batch;

void request_batch_init(request_batch *batch, meter *meter);
void request_batch_free(request_batch *batch);

/* Takes requests from the ready clients, but for one that is in the middle of a script. Returns whether there are any.
 */
bool request_batch_fill(struct clients *clients);

void request_batch_run(struct clients *clients);

/* What every command of a client goes through, also one that is run again after waiting for a key. */
void request_run_command(struct clients *clients, struct client *client, call *call);

/* Puts back all requests that have not begun, and leaves an empty batch. The one that it returns holds the arguments of
 * the request that is running. */
request_batch request_batch_set_aside(request_batch *batch);
