/* The primary's end of a forwarding link. It makes a proxy for each channel that the replica opens, and sends all their
 * replies of a turn in one frame, with the position that the replica has to reach before it passes them on. */
#pragma once

#include "server/forward/forwarding.h"
#include "server/forward/link.h"

typedef struct downlink {
    list_node node;
    forwarding *forwarding;
    forward_link link;
    buffer user; /* the name under which the replica has logged in */
    bool gave_password;

    buffer proxies;     /* of proxy *, by the channel's number */
    list_node starved;  /* proxies whose requests their clients have yet to take */
    list_node full;     /* proxies that wait for room in a frame, in their turn */
    list_node unserved; /* proxies that are to be unblocked or recalled */

    uint64_t awaited_offset; /* the replica wants to know when this is safe; or 0 */
    bool is_silent, has_said_leaving;
} downlink;

void downlink_create(forwarding *forwarding, transport *transport, slice unsent, slice unread);

/* Closes its proxies. The problem is logged, unless it is NULL. */
void downlink_destroy(downlink *downlink, const char *problem);

/* It may destroy the link. */
void downlink_receive(downlink *downlink);

/* Returns when it next has something to do, on the local clock. */
int64_t downlink_send(downlink *downlink);
