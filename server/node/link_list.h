/* The replication links, as CLIENT LIST and CLIENT KILL see them. */
#pragma once

#include "replication/failover/failover.h"

/* Appends a `connection` of client_list.h for each link. */
void link_list_collect(const failover *failover, buffer *connections);

/* Drops the link that has this transport. */
void link_list_drop(failover *failover, const transport *transport, const char *reason);
