/* One client's forwarded requests, on a replica. Each is kept until it is answered, so that those which come back
 * without having run can be put in front of the client's input, to be dispatched like new ones.
 *
 * A reply joins the client's output only when it is whole, since a push message may come at any time. */
#pragma once

#include "server/forward/forwarding.h"
#include "server/forward/link.h"
#include "server/forward/reply_scanner.h"

/* Behind any but a plain request, the client sends nothing until it is answered. */
typedef enum request_kind { PLAIN_REQUEST, BLOCKING_REQUEST, WATCH_REQUEST, TRANSACTION_REQUEST } request_kind;

typedef struct kept_request {
    size_t bytes;
    bool is_muted;   /* by CLIENT REPLY */
    bool was_skip;   /* by CLIENT REPLY SKIP */
    bool is_tracked; /* the client may cache what it reads on the primary */
    request_kind kind;
} kept_request;

typedef struct channel {
    struct uplink *uplink;
    client *client; /* NULL once it has gone, or has left the channel */
    uint32_t number;
    list_node in_unsent, in_stopped;
    unsigned due; /* a bit for each kind of item that is to be sent, other than data */
    bool is_recalled;
    bool has_ended; /* the client has stopped sending behind a command that may block */

    buffer requests;     /* in RESP */
    size_t answered;     /* bytes of those */
    size_t sent;         /* likewise */
    buffer kept;         /* of kept_request */
    size_t first;        /* among those, that has no reply */
    int64_t first_ms;    /* since when the primary may have been blocking that one */
    size_t exec_bytes;   /* of the EXEC that ends a transaction */
    size_t replies_left; /* to the MULTI and the queued commands before it */
    buffer first_error;  /* among those */

    reply_scanner scanner;
    buffer reply;

    /* What the primary has been told. */
    buffer caller; /* the message, until it is sent */
    buffer user;
    uint64_t rights_digest;
    int database, protocol;
    bool gave_password, is_no_touch, has_watches;
    bool unblocks_with_error;
} channel;

/* Returns false if the link has no room for another. */
bool channel_create(struct uplink *uplink, client *client);

/* The channel is over. If the unanswered requests are known not to have run the client gets them back, and else it is
 * closed. */
void channel_destroy(channel *channel, bool have_not_run);

/* routing_hooks.forget. What the client has sent still goes to the primary. */
void channel_forget_client(client *client);

/* Whether it takes another request before the earlier ones are answered. */
bool channel_has_room(const channel *channel);

/* For EXEC, it adds the whole transaction. */
void channel_add(channel *channel, const call *call, bool reads_keys);

/* Blocks the client until its forwarded requests are answered. */
destination channel_await(client *client);

/* Asks for the requests back that have not run. */
void channel_recall(channel *channel);

/* Adds its due items and a piece of its requests to the link's frame. Returns whether that was all. */
bool channel_send(channel *channel);

/* Returns false if the bytes are no replies to its requests. */
bool channel_take_replies(channel *channel, slice bytes);

/* For a stopped channel: asks for more replies, if the client has read enough. */
void channel_resume(channel *channel);

static inline bool call_is_watch(const call *call) {
    return call->known->row->flags & NEEDS_PRIMARY && call->known->family->group == GROUP_TRANSACTIONS;
}
