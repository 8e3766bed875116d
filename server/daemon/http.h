/* Serves the routes through libmicrohttpd, on the loop's own thread.
 *
 * libuv's callbacks only note that there is something to do, and http_serve does it. After each round it rests for
 * several times as long as the round took, so that no number of requests takes much of the thread from commands.
 * A connection carries one request and has a fixed time to live, however its bytes trickle. */
#pragma once

#include "server/daemon/listeners.h"
#include "server/daemon/routes.h"

/* The most open connections. Further ones wait in the kernel's queue. */
enum { HTTP_CONNECTION_LIMIT = 64 };

typedef struct http {
    const port_sockets *port;
    struct MHD_Daemon *daemon; /* NULL until somebody connects */
    uv_poll_t poll;            /* of the daemon's epoll descriptor */
    bool has_waiting;          /* connections are waiting to be accepted */
    int64_t due_us, rested_us; /* when there is work, or NEVER; and when it may be done */

    struct http_connection {
        int socket;
        int64_t opened_us; /* NEVER once it has been cut off */
    } connections[HTTP_CONNECTION_LIMIT];
    size_t connection_count;

    /* During a round. Its requests for one route share a response. */
    const struct node *node;
    buffer answers;
} http;

static inline http http_make(const port_sockets *port) { return (http){.port = port, .due_us = NEVER}; }

/* One of the port's sockets has a connection waiting. */
void http_note_connection(http *http);

/* Does what is due. Returns the milliseconds until it wants to be called again, or NEVER. With no connection it makes
 * no system call. */
int64_t http_serve(http *http, const struct node *node);
