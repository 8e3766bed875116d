/* Keeps the clients' buffers within `buffer-allowance`, `maxmemory-clients` and `client-output-buffer-limit`.
 *
 * No client ever waits for memory that another holds. Buffers grow as needed, and clients are closed only past a limit:
 * first those that hold much and have stalled, and then the largest.
 *
 * A single request or reply that is larger than the allowance is exempt from it if the container has room, and is
 * refused with OOM if not. One client at a time is also exempt for a request or reply of over half the clients' budget,
 * which would otherwise fail whenever other clients hold a little. */
#pragma once

#include "common/containers/list.h"
#include "proto/reply.h"

struct client;
struct clients;

typedef struct buffer_limits {
    /* The node keeps these up to date. */
    size_t room_bytes;   /* what the rest of the node leaves of the allowance */
    size_t budget_bytes; /* the same, with replication counted only up to its share */

    size_t review_above_bytes; /* usage that triggers buffers_review; raised after each, since it visits every client */
    list_node lagging;         /* clients with many messages unsent */
} buffer_limits;

/* What the limits keep for each client. */
typedef struct buffer_use {
    list_node in_lagging;
    int64_t over_soft_limit_ms; /* since when, on the local clock; or NEVER */
    struct {
        size_t bytes;
        uint64_t end; /* its position in the output */
    } largest_reply;  /* the largest reply that may still be unsent */
} buffer_use;

void buffers_set_limits(struct clients *clients, size_t room_bytes, size_t budget_bytes);

/* Whether clients could hold this much more. */
bool buffers_have_room(const struct clients *clients, size_t bytes);

/* The memory that closing the client would free. */
size_t buffers_held_bytes(const struct client *client);

/* Whether a request of this size, with the client's open transaction, may be read. `missing_bytes` of it are not
 * allocated yet. On false, the client has been sent the OOM error. */
bool buffers_admit_request(struct client *client, size_t request_bytes, size_t missing_bytes);

/* A client's `reply.may_grow`, for a command that changes nothing. */
bool buffers_admit_reply(reply *reply, size_t length);

/* Records that the client's output has just grown by one reply or message of this size. */
void buffers_note_reply(struct client *client, size_t bytes);

/* The whole size of a partly sent reply that is over a quarter of the clients' budget, or 0. Its memory is freed only
 * with its last byte, so flow control counts all of it: a second such reply beside it would get the client closed. */
size_t buffers_huge_reply_bytes(const struct client *client);

/* Closes the client if it is past `client-output-buffer-limit`. */
void buffers_check_output(struct client *client);

/* Closes clients if their buffers are past a limit. Sockets are written first, which may be enough. */
void buffers_review(struct clients *clients);

/* Whether a subscriber that is still reading would soon be closed for the messages that pile up for it. */
bool buffers_have_reader_at_risk(const struct clients *clients);
