/* The I/O threads, as the command thread uses them.
 *
 * Passing a request to another thread and its reply back costs two more wake-ups, which pays only under load. So the
 * threads are parked at first and whenever there is little to do, and the command thread then polls their loops. */
#pragma once

#include "server/daemon/tls.h"
#include "server/node/node.h"

typedef struct io_threads io_threads;

/* The number for `io-threads auto`, which counts the command thread. */
size_t io_threads_for_cores(size_t cores);

/* Starts `count` threads, which last as long as the process. Their TLS shares the contexts of `tls`. Returns NULL if it
 * cannot, and `problem` then says why. */
io_threads *io_threads_start(uv_loop_t *loop, size_t count, node *node, const tls *tls, buffer *problem);

/* Both take over a transport of socket.h, and return the one to use in its place. */
transport *io_threads_accept(io_threads *threads, transport *socket, bool uses_tls);
transport *io_threads_connect(io_threads *threads, transport *socket, bool uses_tls);

/* Hands over what has been written. */
void io_threads_flush(io_threads *threads);

/* Returns once the threads have passed all that was written to their sockets, and stand still. It comes before the TLS
 * contexts change, and before the process ends. */
void io_threads_pause(io_threads *threads);

/* Gives the threads the current options and TLS contexts, and ends a pause. */
void io_threads_reconfigure(io_threads *threads);

/* Comes after a turn. It may lower `*wait_ms`, and returns whether the command thread's own loop is to be polled. While
 * requests keep coming, that is so only once a millisecond. */
bool io_threads_prepare_poll(io_threads *threads, int64_t *wait_ms);

/* Comes before a turn, and lets the transports deliver what has arrived. */
void io_threads_receive(io_threads *threads);
