/* The bytes that have come from a client and have not run yet.
 *
 * They are read into the clients' shared arena, and only what is left at the end of the turn is copied into a buffer of
 * the client's own. A large argument is read straight into a blob, which a key can then take as its value. */
#pragma once

#include "proto/request.h"

struct client;

typedef struct input {
    slice unread; /* in the arena during a turn, or else at the end of `kept` */
    buffer kept;
    bool is_exhausted; /* no whole request is left */
    bool has_ended, is_reading;
    bool sends_large_arguments;    /* the request that is arriving, or the one before it, has an argument in a blob */
    bool is_parsed_ahead;          /* its transport has been asked to parse */
    size_t index_start, index_end; /* in the clients' `indexes`: the next requests to be batched, for this turn only */
    int64_t received_ms;           /* on the local clock */
    uint64_t received_bytes;

    /* The first of the unread requests, once it has been found incomplete. */
    request_progress progress;
    segment_list arguments;      /* its large arguments, which are in blobs and not in `unread` */
    size_t unfilled_bytes;       /* the bytes that the last of those blobs still lacks */
    size_t request_bytes;        /* its size as far as that is known */
    request_remainder remainder; /* if it has been refused: what is still to be dropped */
} input;

void input_init(input *input, meter *meter, int64_t now_ms);
void input_free(input *input);

/* Call it when the first request has run, or has been refused. */
static inline void input_end_request(input *input) {
    input->sends_large_arguments = input->arguments.bytes != 0;
    segments_clear(&input->arguments);
    input->request_bytes = 0;
}

/* The `reserve`, `received` and `parsed` of a client's transport_handler. */
char *input_reserve(void *owner, size_t *capacity);
void input_received(void *owner, size_t count);
void input_parsed(void *owner, size_t count, slice index);

/* Puts whole requests in front of the unread ones. None of the client's may be in the batch, or have a detached
 * argument: so the client must have been blocked, or have had forwarded requests unanswered. */
void input_put_back(struct client *client, slice requests);

/* Only for a client whose transport can parse does this do anything. */
void input_set_parsing(struct client *client, bool parsing);

static inline void input_drop_index(input *input) { input->index_start = input->index_end = 0; }

/* At the end of the turn: copies the unread bytes out of the arena, checks a partly read request against the limits,
 * and decides whether to go on reading. */
void input_end_turn(struct client *client);
