/* A replica's forwarding link to its primary. The first request that needs it opens it.
 *
 * Replies name the position that the primary had reached, and wait here until this node has applied that. When the node
 * gets another primary, or becomes one, the link recalls its channels, and closes once they are all back. */
#pragma once

#include "server/forward/channel.h"

typedef struct uplink {
    list_node node;
    forwarding *forwarding;
    forward_link link;
    endpoint primary;
    int awaited_replies; /* to AUTH and LAPSE FORWARD */

    buffer channels;     /* of channel *, by number */
    buffer free_numbers; /* of uint32_t */
    list_node unsent;    /* channels with something to send, in their turn */
    list_node stopped;   /* channels whose clients are slow to read */

    Wire__Forwarded *held; /* the next message, whose position this node has yet to reach; or NULL */
    int64_t advanced_ms;   /* when it was last on its way there */
    int64_t followed_ms;   /* when the replication link was last up */
    int64_t doubted_ms;    /* since when the primary has been heard only on that; or 0 */
    uint64_t asked_offset; /* the latest `awaited_offset` that it has sent */
} uplink;

/* Dials the primary, and becomes the current link. */
void uplink_create(forwarding *forwarding);

/* The problem is logged, unless it is NULL. */
void uplink_destroy(uplink *uplink, const char *problem);

/* Whether a request may be sent on it now. It may be NULL. */
bool uplink_is_usable(const uplink *uplink);

/* It may destroy the link. */
void uplink_receive(uplink *uplink);

/* Returns when it next has something to do, on the local clock. */
int64_t uplink_send(uplink *uplink);

/* For channel.c. A number that has been found must be set at once; setting NULL frees it. */
bool uplink_find_free_number(uplink *uplink, uint32_t *number);
void uplink_set_channel(uplink *uplink, uint32_t number, channel *channel);
