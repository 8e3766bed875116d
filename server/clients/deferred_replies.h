/* Holds the replies to writes back until the writes are safe. The thread does not wait, and nor does the client's next
 * command: only the bytes do, with all that come behind them.
 *
 * A write is safe when the node's safe offset has reached the offset at the end of the write's turn. A reply that can
 * never be released is not turned into an error, as the write may well have taken effect. Its connection is closed,
 * which clients read as "outcome unknown". */
#pragma once

#include "common/containers/list.h"
#include "server/dispatch/call.h"

struct client;
struct clients;

/* As a safe offset: replies need not wait. */
#define ALL_IS_SAFE UINT64_MAX

typedef struct deferred_replies {
    uint64_t safe_offset;
    list_node held;        /* clients */
    struct client *writer; /* whose write is running, and will have to wait; or NULL */
} deferred_replies;

/* A client's replies from this position in its output on wait for `offset`. */
typedef struct deferred_part {
    uint64_t position, offset;
    int64_t since_ms;
} deferred_part;

/* Further writes join the second part, so that a client that never pauses still has the first released. */
typedef struct deferral {
    list_node in_deferred;
    deferred_part parts[2];
    size_t count;
} deferral;

/* Holds the replies from this position on, until the offset at the end of this turn is safe. */
void deferral_add(deferral *deferral, uint64_t position, int64_t now_ms);

/* At the end of a turn, whose offset is `offset`. Returns whether it has released replies. Once none is held, the
 * deferral leaves its list. */
bool deferral_advance(deferral *deferral, uint64_t offset, uint64_t safe_offset);

/* The position in the output up to which replies may be written. */
static inline uint64_t deferral_released(const deferral *deferral) {
    return deferral->count ? deferral->parts[0].position : UINT64_MAX;
}

/* Asked before the call runs. */
bool deferred_replies_applies(const call *call);

/* The client's latest command was a write, and its reply starts at this position. */
void deferred_replies_add(struct client *client, uint64_t position);

/* Outside a script: `offset` is the node's, with all writes so far sealed. Releases what is safe, and closes the
 * clients that have waited for longer than `patience_ms`. */
void deferred_replies_advance(struct clients *clients, uint64_t offset, uint64_t safe_offset, int64_t patience_ms);

/* Closes all clients whose replies wait, or are going to: a transaction can write and then change the role. */
void deferred_replies_give_up(struct clients *clients, const char *reason);
