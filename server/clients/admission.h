/* Keeps the clients' buffers within their budget, without refusing a request or a reply for its size.
 *
 * A client may hold any amount that leaves as much again free, so large piles never take the room of smaller ones. Past
 * that it needs the lane, which one client at a time has for one request or transaction and its reply. The lane has no
 * bound, and its bytes count against nobody else. So its holder never waits for memory, and there is no deadlock: it
 * finishes, or stalls and is closed.
 *
 * The others wait in a queue, for the lane or for room. A request waits in its socket. A reply's size is known only
 * once it is made, so one that does not fit is dropped, and its command is run again later. Where that would not be
 * harmless the reply stays, and from then on that command waits while buffers are short.
 *
 * A published message cannot wait, so one that does not fit stands in the lane until its subscribers have it. That
 * holds the next large request back. */
#pragma once

#include "server/commands/dispatcher.h"

struct client;
struct clients;
struct parcel;

enum {
    READ_BYTES = 64 * KIB,
    SMALL_BYTES = 4 * KIB,          /* a request or a reply up to this size never waits */
    REPLY_WINDOW_BYTES = 256 * KIB, /* a client with this much unsent waits until it has read some */
};

typedef struct admission {
    struct client *holder;       /* of the lane, or NULL */
    bool is_spent;               /* the holder's request has run, and only the reply is left */
    const struct parcel *parcel; /* that stands in the lane, or NULL */
    list_node queue;
} admission;

/* A client's part in it. */
typedef struct claim {
    list_node in_queue;
    size_t wanted_bytes; /* while it is in the queue */
    size_t fresh_bytes;  /* read since `fed_ms` */
    int64_t fed_ms;      /* when a large request last made headway, or NEVER if none is being read */
} claim;

/* Whether the budget is used up, leaving out what another client has in the lane. */
bool admission_is_short(const struct client *client);

/* How much to read at a time. */
size_t admission_read_bytes(const struct client *client);

/* Whether more of an incomplete request may be read. If not, the client is in the queue. */
bool admission_lets_read(struct client *client);

/* For a command with `has_overdrawn`: whether it may run. If not, the client is in the queue. */
bool admission_lets_run(struct client *client, const known_command *known);

/* After a command that made more than a small reply, or the holder's. If it returns false, the reply is cut back to
 * `mark`, the client is in the queue, and the request must be put back. */
bool admission_keeps_reply(struct client *client, known_command *known, size_t mark);

/* Whether a client whose bytes are stuck may be sent another message. */
bool admission_lets_push(const struct client *client);

/* Whether a subscriber gets a copy of its own of such a message, rather than a parcel. */
bool admission_lets_copy(const struct client *client, size_t bytes);

void admission_take_parcel(struct clients *clients, const struct parcel *parcel);

/* At the end of a client's turn, and of its life. */
void admission_settle(struct client *client);
void admission_leave(struct client *client);

/* At the end of the turn: wakes those in the queue that can go on. */
void admission_call_next(struct clients *clients);

/* Why the client should be closed to free its buffers for others, or NULL. */
const char *admission_complaint(const struct client *client);
