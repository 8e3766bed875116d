/* Transports over TCP and Unix sockets. The `reason` that they pass to `ended` is a static string. */
#pragma once

#include <uv.h>

#include "common/net/transport.h"

/* For a listening handle's connection callback. NULL if the peer has already gone. */
transport *socket_accept(uv_stream_t *server);

/* Takes a further connection from the handle's socket, past libuv. NULL if none waits, or if it cannot be taken. */
transport *socket_accept_next(uv_stream_t *server);

/* Looks a name up off the loop, and tries its addresses in turn. The transport is congested until one has answered,
 * and ends if none does. It connects from `source` if that is one of the machine's IP addresses, of the same family. */
transport *socket_connect(uv_loop_t *loop, const endpoint *address, const char *source);

/* To move a connected socket to another loop. The first closes the transport and returns a descriptor for its socket,
 * or else leaves it open and returns a libuv error. The second takes the descriptor over, even if it returns NULL. */
int socket_detach(transport *transport, bool *is_tcp);
transport *socket_open(uv_loop_t *loop, int descriptor, bool is_tcp);

/* For an IP address. Returns whether it is a loopback one. */
bool socket_describe_address(endpoint *described, const struct sockaddr *address);
