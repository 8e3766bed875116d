/* Decides where each request runs, for the hooks of server/clients/routing.h.
 *
 * A client may have many forwarded requests unanswered. Any request that runs here waits until it has none, which keeps
 * effects and replies in the connection's order. It also means that the database, the protocol and the user change only
 * between forwarded requests. */
#pragma once

#include "server/forward/forwarding.h"

destination router_choose(routing_hooks *hooks, client *client, const call *call);
void router_take(routing_hooks *hooks, client *client, call *call);

/* Lets those of the waiting clients try again for which something has changed. */
void router_wake(forwarding *forwarding);

/* When the first of them gives up. */
int64_t router_next_ms(const forwarding *forwarding);
