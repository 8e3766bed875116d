/* The replication links, as CLIENT LIST and CLIENT KILL see them. The context is the node. */
#pragma once

#include "server/clients/client_list.h"

void node_list_links(void *context, buffer *connections);
void node_drop_link(void *context, const transport *transport, const char *reason);
