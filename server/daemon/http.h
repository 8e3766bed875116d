/* Serves the routes through libmicrohttpd, on the loop's own thread.
 *
 * libuv's callbacks only note that there is something to do, and http_serve does it. After each round it rests for
 * several times as long as the round took, so that no number of requests takes much of the thread from commands.
 * A connection carries one request and has a fixed time to live, however its bytes trickle. */
#pragma once

#include "common/containers/list.h"
#include "server/daemon/listeners.h"
#include "server/daemon/page_client.h"
#include "server/daemon/routes.h"
#include "server/daemon/tls.h"

/* The most open connections. Further ones wait in the kernel's queue. */
enum { HTTP_CONNECTION_LIMIT = 64, DESCRIPTORS_PER_HTTPS_CONNECTION = 3 };

typedef struct http {
    const listeners *listeners;
    tls *tls;
    struct MHD_Daemon *daemon; /* NULL until somebody connects */
    uv_poll_t poll;            /* of the daemon's epoll descriptor */
    bool has_waiting;          /* connections are waiting to be accepted */
    int64_t due_us, rested_us; /* when there is work, or NEVER; and when it may be done */

    struct http_connection {
        int socket;
        int64_t opened_us; /* NEVER once it has been cut off */
        /* For a route that needs a sign-in. The connection is suspended while its commands run. */
        page_client *client;
        struct MHD_Connection *suspended;
    } connections[HTTP_CONNECTION_LIMIT];
    size_t connection_count;
    list_node relays; /* of https_relay, oldest first. One outlasts its connection until the response is sent. */

    /* During a round. Its requests for one route share a response. */
    struct node *node;
    buffer answers;
} http;

void http_init(http *http, const listeners *listeners, tls *tls);

/* One of the ports' sockets has a connection waiting. */
void http_note_connection(http *http);

/* Does what is due. Returns the milliseconds until it wants to be called again, or NEVER. With no connection it makes
 * no system call. */
int64_t http_serve(http *http, struct node *node);
