/* Decides whether an HTTP request may ask for key names, and starts its commands.
 *
 * There is no session and no cookie. Each request carries `Authorization: Lapse USER:PASSWORD`, which no browser adds
 * by itself or lets another site send, and a change to the user counts from the next request on. A key travels in the
 * header Lapse-Key, and its database in Lapse-Database, since URLs end up in logs. All are percent-encoded. */
#pragma once

#include "server/daemon/page_client.h"
#include "server/daemon/routes.h"

struct MHD_Connection;

typedef struct sign_in {
    page_client *client; /* NULL if the request is refused */
    unsigned status;
    const char *refusal; /* an error reply in RESP */
} sign_in;

/* For a route that has `add_commands`. `due_us` is as in page_client_open. */
sign_in sign_in_begin(struct MHD_Connection *connection, const http_route *route, struct node *node, int64_t *due_us);
