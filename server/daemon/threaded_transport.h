/* The command thread's half of a connection that an I/O thread serves. To its owner it is like a socket.
 *
 * The I/O thread may read ahead of the owner by a window, and may be given a window of bytes that its socket has not
 * taken. What stays in either is charged to the clients' meter, and shows in the transport's `held_bytes`. Both windows
 * are small when buffers are short, and before a client has authenticated. A write that fills its window waits until
 * the I/O thread has tried the socket, so the transport is congested only if the socket is, and a replica or a
 * subscriber gets as much in a turn as without threads. */
#pragma once

#include "server/daemon/io_thread.h"

/* What all threaded transports share. */
typedef struct threaded_transports {
    memory_account *account;
    thread_stats *stats;
    list_node due; /* those with something for their owner that no message will announce */

    /* The load, in units of about one system call. Consecutive calls for one connection do not count, since a lone
     * client gains nothing from a thread. */
    uint64_t load;
    const struct threaded_transport *last_served;

    cache_gap gap;
    _Atomic size_t unsent_bytes; /* that the I/O threads keep for full sockets; they change it */
} threaded_transports;

/* Both take over a transport of socket.h, on the command thread's loop. One that is still connecting moves to the
 * thread when it has connected. With TLS, they are as tls_accept and tls_connect. */
transport *threaded_accept(threaded_transports *all, io_thread *thread, transport *socket, bool uses_tls);
transport *threaded_connect(threaded_transports *all, io_thread *thread, transport *socket, bool uses_tls);

/* Passes an I/O thread's message on to the transport's owner. */
void threaded_take_message(const io_message *message);

void threaded_serve_due(threaded_transports *all);
