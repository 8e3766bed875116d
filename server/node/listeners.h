/* The sockets that the daemon listens on. */
#pragma once

#include "common/stream.h"
#include "server/node/settings.h"

enum { BIND_LIMIT = 16 };

typedef struct listeners {
    uv_loop_t *loop;
    const process_options *options;
    const logger *logger;
    void (*accepted)(void *context, transport *transport);
    void *context;

    uv_stream_t *tcp[BIND_LIMIT], *local;
    size_t tcp_count;
    buffer bound; /* the port and the addresses that the TCP sockets were opened for */
} listeners;

/* Listens where the options say, closing what they no longer name. If it cannot, `problem` says why. */
bool listeners_update(listeners *listeners, buffer *problem);

void listeners_close(listeners *listeners);
