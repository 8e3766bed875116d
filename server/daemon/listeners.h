/* The sockets that the daemon listens on. */
#pragma once

#include "server/daemon/socket.h"
#include "server/node/settings.h"

enum { BIND_LIMIT = 16 };

/* One port, on each of a list of addresses. */
typedef struct port_sockets {
    uv_stream_t *sockets[BIND_LIMIT];
    size_t count;
    int64_t port;     /* the port that the sockets were opened for, or 0 */
    buffer addresses; /* the `bind` list that they were opened for */
} port_sockets;

typedef struct listeners {
    uv_loop_t *loop;
    const process_options *options;
    const tls_options *tls_options;
    const logger *logger;
    void (*accepted)(void *context, transport *stream, bool is_tls);
    /* A socket of `http` or `https` has a connection, and takes no other until that one is accepted. */
    void (*on_http_connection)(void *context);
    void *context;

    port_sockets plain, tls, http, https;
    uv_stream_t *local;
    int64_t keepalive_seconds; /* what the TCP sockets have been given */
} listeners;

/* Listens where the options say, closing what they no longer name. If it cannot, `problem` says why. */
bool listeners_update(listeners *listeners, buffer *problem);

void listeners_close(listeners *listeners);
