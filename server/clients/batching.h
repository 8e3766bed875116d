/* Runs requests a batch at a time: parse them all, prefetch what they will look up, and only then run them in order.
 *
 * Parsing runs ahead and consumes nothing. If a client blocks or has to wait, its remaining requests are dropped from
 * the batch and parsed again later. */
#pragma once

#include "proto/request.h"
#include "server/clients/routing.h"
#include "server/dispatch/dispatcher.h"
#include "server/store/prefetch.h"

struct clients;

enum { BATCH_REQUESTS = PREFETCH_LIMIT };

typedef struct request {
    struct client *client;
    size_t first_argument, count; /* among the parser's arguments */
    size_t length;                /* in the client's input; 0 if it is malformed */
    known_command *known;
    destination destination;
} request;

typedef struct request_batch {
    request_parser parser;
    request requests[BATCH_REQUESTS];
    size_t count, next;
} request_batch;

void request_batch_init(request_batch *batch, meter *meter);
void request_batch_free(request_batch *batch);

/* Fills the batch from the ready clients, except one whose script is running. Returns whether it has any request. */
bool request_batch_fill(struct clients *clients);

void request_batch_run(struct clients *clients);

/* Runs one command of a client. Every command goes through here, also one that runs again after blocking on a key. */
void request_run_command(struct clients *clients, struct client *client, call *call);

/* Makes way for other clients during a long script. Requests that have not begun go back to their clients, and `batch`
 * is left empty. The returned batch owns the arguments of the running request. */
request_batch request_batch_set_aside(request_batch *batch);
