/* A connection, without the details of sockets or TLS: bytes in through callbacks, bytes out without waiting.
 *
 * The daemon's transports are sockets (socket.h), or TLS over those (tls.h); a simulation brings its own. The callbacks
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
} transport_handler;

enum { PARTS_PER_WRITE = 64 };

typedef struct transport_operations {
    /* Takes as many bytes as it can and returns their number. If that is not all, the transport is congested. */
    size_t (*write)(transport *transport, slice bytes);
    void (*set_reading)(transport *transport, bool reading);
    /* Frees the transport; no callback follows. Bytes taken while it is congested may be lost. */
    void (*close)(transport *transport);
    /* As `write`, for up to PARTS_PER_WRITE slices that are not empty. It may be NULL if that would gain nothing. */
    size_t (*write_parts)(transport *transport, const slice *parts, size_t count);
    /* Takes all of a large value by reference, for a transport that would otherwise keep a copy. It may be NULL. */
    void (*write_shared)(transport *transport, segment value);
} transport_operations;

struct transport {
    const transport_operations *operations;
    const transport_handler *handler;
    void *owner;

    bool congested;     /* also while it is still connecting */
    bool is_connecting; /* the other machine has yet to take the connection */
    bool is_local;      /* the peer is on loopback or a Unix socket */
    endpoint peer, local;
    int descriptor;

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

static inline void transport_close(transport *transport) { transport->operations->close(transport); }
