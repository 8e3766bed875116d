/* A transport on a libuv TCP or Unix socket: reading, writing without a queue, accepting and connecting. */
#include "server/daemon/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"

typedef struct socket_transport {
    transport transport;
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    };
    enum { LOOKING_UP, CONNECTING, RETRYING, OPEN } state;
    bool is_reading, is_closed;
    bool is_broken; /* a write has failed, and later ones are discarded */

    /* libuv reports that a socket is writable only by finishing a write. So a congested transport hands libuv its next
     * byte, as a probe. */
    uv_write_t probe;
    char probe_byte;

    struct connector *connector; /* the state of an outgoing connection until it is open */
} socket_transport;

typedef struct connector {
    uv_getaddrinfo_t lookup;
    uv_connect_t request;
    struct addrinfo *next;
    union {
        struct sockaddr any; /* its family is AF_UNSPEC if the system is to choose */
        struct sockaddr_in ip4;
        struct sockaddr_in6 ip6;
    } source;
    int lookup_error; /* set if the name lookup could not begin */
} connector;

static void free_connector(socket_transport *socket) {
    if (socket->connector) uv_freeaddrinfo(socket->connector->lookup.addrinfo);
    memory_free(NULL, socket->connector, sizeof(connector));
    socket->connector = NULL;
}

static void free_stream(uv_handle_t *handle) {
    free_connector(handle->data);
    memory_free(NULL, handle->data, sizeof(socket_transport));
}

static void report_end(socket_transport *socket, int status) {
    if (socket->is_closed) return;
    socket->transport.handler->ended(socket->transport.owner,
                                     status == UV_EOF ? "the connection was closed" : uv_strerror(status));
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    (void)suggested;
    const transport *transport = handle->data;
    room->base = transport->handler->reserve(transport->owner, &room->len);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *room) {
    socket_transport *socket = stream->data;
    if (room->len) socket->transport.handler->received(socket->transport.owner, count > 0 ? (size_t)count : 0);
    if (count < 0 && count != UV_ENOBUFS) report_end(socket, (int)count);
}

/* After a read error libuv refuses to read or write, and calls nothing back. The owner may be a new one by then. */
static void set_reading(transport *transport, bool reading) {
    socket_transport *socket = (struct socket_transport *)transport;
    socket->is_reading = reading;
    if (socket->state != OPEN) return;
    int status = reading ? uv_read_start(&socket->stream, on_allocate, on_read) : uv_read_stop(&socket->stream);
    if (status && status != UV_EALREADY) report_end(socket, status);
}

static void become_writable(socket_transport *socket) {
    socket->transport.congested = false;
    if (!socket->is_closed) socket->transport.handler->writable(socket->transport.owner);
}

static void on_probe_written(uv_write_t *probe, int status) {
    socket_transport *socket = CONTAINER_OF(probe, struct socket_transport, probe);
    socket->is_broken = status < 0;
    if (status < 0) report_end(socket, status);
    become_writable(socket);
}

/* If the socket has failed, so does the probe, and its callback reports that. */
static size_t write_parts(transport *transport, const slice *parts, size_t count) {
    socket_transport *socket = (struct socket_transport *)transport;
    uv_buf_t buffers[PARTS_PER_WRITE];
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        buffers[i] = (uv_buf_t){(char *)parts[i].data, parts[i].length};
        total += parts[i].length;
    }
    if (socket->is_broken) return total;
    int status = uv_try_write(&socket->stream, buffers, (unsigned)count); /* Linux takes under 2 GB in one call */
    size_t written = status > 0 ? (size_t)status : 0, offset = written;
    if (written == total) return written;

    for (; offset >= parts->length; parts++) offset -= parts->length;
    socket->probe_byte = parts->data[offset];
    status = uv_write(&socket->probe, &socket->stream, &(uv_buf_t){&socket->probe_byte, 1}, 1, on_probe_written);
    socket->is_broken = status < 0;
    transport->congested = !socket->is_broken;
    if (socket->is_broken) report_end(socket, status);
    return socket->is_broken ? total : written + 1;
}

static size_t write_bytes(transport *transport, slice bytes) { return write_parts(transport, &bytes, 1); }

/* While a lookup or a retry is under way, its callback finishes the closing. libuv runs two lookups at a time, so one
 * that nobody waits for would hold up the next. */
static void close_stream(transport *transport) {
    socket_transport *socket = (struct socket_transport *)transport;
    socket->is_closed = true;
    if (socket->state == LOOKING_UP) uv_cancel((uv_req_t *)&socket->connector->lookup);
    if (socket->state == CONNECTING || socket->state == OPEN) uv_close(&socket->handle, free_stream);
}

static const transport_operations operations = {write_bytes, set_reading, close_stream, write_parts};

static socket_transport *socket_create(uv_loop_t *loop, uv_handle_type type) {
    socket_transport *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->transport.operations = &operations;
    if (type == UV_TCP)
        uv_tcp_init(loop, &created->tcp);
    else
        uv_pipe_init(loop, &created->pipe, 0);
    created->handle.data = created;
    return created;
}

bool socket_describe_address(endpoint *described, const struct sockaddr *address) {
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    uv_ip_name(address, described->host, sizeof described->host);
    described->port = ntohs(address->sa_family == AF_INET ? four->sin_port : six->sin6_port);
    return address->sa_family == AF_INET ? ntohl(four->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
}

static bool describe(endpoint *described, const uv_tcp_t *tcp,
                     int (*get_name)(const uv_tcp_t *, struct sockaddr *, int *)) {
    struct sockaddr_storage address;
    return get_name(tcp, (struct sockaddr *)&address, &(int){sizeof address}) == 0 &&
           socket_describe_address(described, (struct sockaddr *)&address);
}

static void open_stream(socket_transport *socket) {
    transport *transport = &socket->transport;
    socket->state = OPEN;
    transport->is_connecting = false;
    uv_fileno(&socket->handle, &transport->descriptor);
    if (socket->handle.type == UV_TCP) {
        describe(&transport->local, &socket->tcp, uv_tcp_getsockname);
        transport->is_local = describe(&transport->peer, &socket->tcp, uv_tcp_getpeername);
    } else {
        uv_pipe_getsockname(&socket->pipe, transport->local.host, &(size_t){sizeof transport->local.host});
        transport->peer = transport->local;
        transport->is_local = true;
    }
}

static transport *finish_accepting(socket_transport *accepted, int status) {
    if (status) {
        uv_close(&accepted->handle, free_stream);
        return NULL;
    }
    open_stream(accepted);
    return &accepted->transport;
}

transport *socket_accept(uv_stream_t *server) {
    socket_transport *accepted = socket_create(server->loop, server->type);
    return finish_accepting(accepted, uv_accept(server, &accepted->stream));
}

static transport *open_descriptor(uv_loop_t *loop, uv_handle_type type, int descriptor) {
    socket_transport *opened = socket_create(loop, type);
    int status = type == UV_TCP ? uv_tcp_open(&opened->tcp, descriptor) : uv_pipe_open(&opened->pipe, descriptor);
    if (status) close(descriptor);
    return finish_accepting(opened, status);
}

transport *socket_accept_next(uv_stream_t *server) {
    int listening;
    if (uv_fileno((uv_handle_t *)server, &listening) != 0) return NULL;
    int descriptor = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) return NULL;
    return open_descriptor(server->loop, server->type, descriptor);
}

transport *socket_open(uv_loop_t *loop, int descriptor, bool is_tcp) {
    return open_descriptor(loop, is_tcp ? UV_TCP : UV_NAMED_PIPE, descriptor);
}

/* libuv cannot let go of a descriptor without closing it. */
int socket_detach(transport *transport, bool *is_tcp) {
    *is_tcp = ((socket_transport *)transport)->handle.type == UV_TCP;
    int descriptor = fcntl(transport->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) return uv_translate_sys_error(errno);
    close_stream(transport);
    return descriptor;
}

static void try_next_address(socket_transport *socket, int status);

static void on_closed_for_retry(uv_handle_t *handle) {
    socket_transport *socket = handle->data;
    uv_tcp_init(handle->loop, &socket->tcp);
    try_next_address(socket, socket->connector->lookup_error);
}

static void retry_from_loop(socket_transport *socket) {
    socket->state = RETRYING;
    uv_close(&socket->handle, on_closed_for_retry);
}

static void give_up_address(socket_transport *socket, int status) {
    if (socket->connector->next)
        retry_from_loop(socket);
    else
        report_end(socket, status);
}

static void on_connected(uv_connect_t *request, int status) {
    socket_transport *socket = request->handle->data;
    if (socket->is_closed) return;
    if (status < 0) {
        give_up_address(socket, status);
        return;
    }
    free_connector(socket);
    uv_tcp_nodelay(&socket->tcp, 1);
    open_stream(socket);
    set_reading(&socket->transport, socket->is_reading);
    become_writable(socket);
}

static void try_next_address(socket_transport *socket, int status) {
    connector *connector = socket->connector;
    socket->state = CONNECTING;
    if (socket->is_closed) {
        close_stream(&socket->transport);
        return;
    }
    if (!status) {
        const struct sockaddr *address = connector->next->ai_addr;
        connector->next = connector->next->ai_next;
        if (connector->source.any.sa_family == address->sa_family) uv_tcp_bind(&socket->tcp, &connector->source.any, 0);
        status = uv_tcp_connect(&connector->request, &socket->tcp, address, on_connected);
    }
    if (status) give_up_address(socket, status);
}

static void on_looked_up(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses) {
    socket_transport *socket = lookup->data;
    socket->connector->next = addresses;
    try_next_address(socket, status);
}

/* An address needs no lookup, and must not wait behind those of a resolver that is down. Even a result that is known at
 * once is acted on from the loop, since the transport has no owner to tell yet. */
transport *socket_connect(uv_loop_t *loop, const endpoint *address, const char *source) {
    socket_transport *created = socket_create(loop, UV_TCP);
    created->transport.congested = created->transport.is_connecting = true;
    created->transport.peer = *address;
    connector *connector = created->connector = memory_allocate_zeroed(NULL, sizeof *connector);
    connector->lookup.data = created;
    if (uv_ip4_addr(source, 0, &connector->source.ip4) != 0 && uv_ip6_addr(source, 0, &connector->source.ip6) != 0)
        connector->source.any.sa_family = AF_UNSPEC;
    char port[8];
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (uv_getaddrinfo(loop, &connector->lookup, NULL, address->host, port, &hints) == 0) {
        connector->next = connector->lookup.addrinfo;
    } else {
        hints.ai_flags = 0;
        connector->lookup_error = uv_getaddrinfo(loop, &connector->lookup, on_looked_up, address->host, port, &hints);
    }
    if (connector->next || connector->lookup_error) retry_from_loop(created);
    return &created->transport;
}
