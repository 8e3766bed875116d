/* A connection, without the details of sockets or TLS: bytes in through callbacks, bytes out without waiting.
 *
 * The daemon's transports are sockets (socket.h), TLS over those (tls.h), or either of them on an I/O
 * thread (threaded_transport.h); a simulation brings its own. The callbacks
 * only take in bytes and note what happened. They never run commands, and never call the transport. */
#pragma once

#include "common/containers/segments.h"
#include "common/net/endpoint.h"

typedef struct transport transport;

typedef struct transport_handler {
    /* Returns where the next bytes are to be read to, and how many fit. With a capacity of 0 they wait for the next
     * turn. */
    char *(*reserve)(void *owner, size_t *capacity);
    /* `count` bytes have been read into the reserved space. It may be 0. */
    void (*received)(void *owner, size_t count);
    /* The transport is no longer congested. */
    void (*writable)(void *owner);
    /* Nothing more will come. The owner still has to close the transport. */
    void (*ended)(void *owner, const char *reason);
    /* Follows `received` if another thread has parsed those `count` bytes. The index (request_index.h) is borrowed. It
     * may be NULL. */
    void (*parsed)(void *owner, size_t count, slice index);
} transport_handler;

enum { PARTS_PER_WRITE = 64 };

typedef struct transport_operations {
    /* Takes as many bytes as it can and returns their number. If that is not all, the transport is congested. */
    size_t (*write)(transport *transport, slice bytes);
    void (*set_reading)(transport *transport, bool reading);
    /* Frees the transport; no callback follows. Bytes that it has taken may be lost, unless transport_is_flushed. */
    void (*close)(transport *transport);
    /* As `write`, for up to PARTS_PER_WRITE slices that are not empty. It may be NULL if that would gain nothing. */
    size_t (*write_parts)(transport *transport, const slice *parts, size_t count);
    /* Takes all of a large value by reference, for a transport that would otherwise keep a copy. It may be NULL. */
    void (*write_shared)(transport *transport, segment value);

    /* These three are NULL except in a transport that another thread serves. */
    /* As `write`, but that thread reads the bytes where they lie. They count as taken only once it has done so. Until
     * then the transport is congested, and afterwards the same call has to be repeated for the count. */
    size_t (*write_in_place)(transport *transport, segment value);
    /* Whether that thread is to parse the input as requests. At first it does not. */
    void (*set_parsing)(transport *transport, bool parsing);
    /* Makes the transport congested until its socket has all that it has taken. */
    void (*await_sent)(transport *transport);
} transport_operations;

/* The work of I/O threads, for INFO. */
typedef struct thread_stats {
    int64_t count;     /* with the command thread */
    size_t ring_bytes; /* charged to the clients' meter */
    bool are_active;
    uint64_t reads, writes, parsed;
} thread_stats;

struct transport {
    const transport_operations *operations;
    const transport_handler *handler;
    void *owner;

    bool congested;     /* also while it is still connecting */
    bool is_connecting; /* the other machine has yet to take the connection */
    bool is_local;      /* the peer is on loopback or a Unix socket */
    endpoint peer, local;
    int descriptor;

    /* What closing it frees of the clients' meter: buffers, and the value of `write_in_place`. */
    size_t held_bytes;
    segment_list held_values;

    /* For CLIENT LIST. They outlast a change of owner. */
    uint64_t id;
    int64_t opened_ms;
    const struct user *user; /* on a replica's link: the user that it logged in as */
};

/* Directs the callbacks to a new owner, and starts reading. */
static inline void transport_attach(transport *transport, const transport_handler *handler, void *owner) {
    transport->handler = handler;
    transport->owner = owner;
    transport->operations->set_reading(transport, true);
}

static inline size_t transport_write(transport *transport, slice bytes) {
    return transport->congested || !bytes.length ? 0 : transport->operations->write(transport, bytes);
}

static inline size_t transport_write_parts(transport *transport, const slice *parts, size_t count) {
    if (transport->congested || !count) return 0;
    if (transport->operations->write_parts) return transport->operations->write_parts(transport, parts, count);
    size_t written = 0;
    for (size_t i = 0; i < count; i++) written += transport_write(transport, parts[i]);
    return written;
}

static inline void transport_set_reading(transport *transport, bool reading) {
    transport->operations->set_reading(transport, reading);
}

/* Whether closing would lose nothing. If not, the transport is congested, and `writable` follows. */
static inline bool transport_is_flushed(transport *transport) {
    if (transport->operations->await_sent) transport->operations->await_sent(transport);
    return !transport->congested;
}

/* For a transport that is built on another: copies what that says of its connection. */
static inline void transport_describe(transport *transport, const struct transport *stream) {
    transport->is_connecting = stream->is_connecting;
    transport->is_local = stream->is_local;
    transport->peer = stream->peer;
    transport->local = stream->local;
    transport->descriptor = stream->descriptor;
}

static inline void transport_close(transport *transport) { transport->operations->close(transport); }
