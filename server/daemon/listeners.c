/* Opens and closes the listening sockets as the options change, and accepts connections on them. */
#include "server/daemon/listeners.h"

#include <grp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* From 1.45 on, libuv accepts one connection for each poll, so a burst would wait through as many turns. The rest are
 * taken here, up to a limit that lets the turn come under a flood. An error is left for libuv to meet and report. */
enum { FIRST_LIBUV_TO_ACCEPT_ONE = 0x012d00, ACCEPTS_PER_POLL = 1000 };

static bool has_socket(const port_sockets *port, const uv_stream_t *server) {
    for (size_t i = 0; i < port->count; i++)
        if (port->sockets[i] == server) return true;
    return false;
}

static void on_connection(uv_stream_t *server, int status) {
    listeners *listeners = server->data;
    if (status < 0) {
        log_write(listeners->logger, LOG_WARNING, "Cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    if (has_socket(&listeners->http, server) || has_socket(&listeners->https, server)) {
        listeners->on_http_connection(listeners->context);
        return;
    }
    int left = uv_version() >= FIRST_LIBUV_TO_ACCEPT_ONE ? ACCEPTS_PER_POLL : 1;
    for (transport *accepted = socket_accept(server); accepted; accepted = --left ? socket_accept_next(server) : NULL)
        listeners->accepted(listeners->context, accepted, has_socket(&listeners->tls, server));
}

static void free_server(uv_handle_t *handle) { memory_free(NULL, handle, sizeof(union uv_any_handle)); }

static void close_server(uv_stream_t *server) { uv_close((uv_handle_t *)server, free_server); }

/* Listens on the socket if `status`, the result of binding, is 0. Closes it on any failure, and returns the error. */
static int start_listening(listeners *listeners, uv_stream_t *server, int status) {
    server->data = listeners;
    if (!status) status = uv_listen(server, (int)listeners->options->tcp_backlog, on_connection);
    if (status) close_server(server);
    return status;
}

/* As in Redis, the node runs without the mark if it may not set one. */
static void mark_socket(const listeners *listeners, const uv_tcp_t *server) {
    uint32_t mark = (uint32_t)listeners->options->socket_mark;
    uv_os_fd_t descriptor;
    if (!mark || uv_fileno((const uv_handle_t *)server, &descriptor) != 0) return;
    if (setsockopt(descriptor, SOL_SOCKET, SO_MARK, &mark, sizeof mark) != 0)
        log_write(listeners->logger, LOG_WARNING, "'socket-mark-id' has no effect: %s", strerror(errno));
}

/* An accepted socket inherits these, which saves five system calls for each connection. */
static void set_inherited_options(const listeners *listeners, uv_tcp_t *server) {
    unsigned seconds = (unsigned)listeners->options->keepalive_seconds;
    uv_tcp_nodelay(server, 1);
    uv_tcp_keepalive(server, seconds != 0, seconds);
}

static void follow_keepalive(listeners *listeners) {
    if (listeners->keepalive_seconds == listeners->options->keepalive_seconds) return;
    listeners->keepalive_seconds = listeners->options->keepalive_seconds;
    const port_sockets *ports[] = {&listeners->plain, &listeners->tls, &listeners->http, &listeners->https};
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        for (size_t j = 0; j < ports[i]->count; j++) set_inherited_options(listeners, (uv_tcp_t *)ports[i]->sockets[j]);
}

static int listen_on_address(listeners *listeners, port_sockets *opened, const char *host, int64_t number) {
    if (opened->count == BIND_LIMIT) return UV_E2BIG;
    const char *name = strcmp(host, "*") == 0 ? "0.0.0.0" : strcmp(host, "::*") == 0 ? "::" : host;
    char port[8];
    snprintf(port, sizeof port, "%d", (int)number);
    uv_getaddrinfo_t lookup;
    int status = uv_getaddrinfo(
        listeners->loop, &lookup, NULL, name, port,
        &(struct addrinfo){.ai_family = strchr(name, ':') ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM});
    if (status) return status;

    uv_tcp_t *server = memory_allocate(NULL, sizeof(union uv_any_handle));
    uv_tcp_init(listeners->loop, server);
    status =
        uv_tcp_bind(server, lookup.addrinfo->ai_addr, lookup.addrinfo->ai_family == AF_INET6 ? UV_TCP_IPV6ONLY : 0);
    uv_freeaddrinfo(lookup.addrinfo);
    mark_socket(listeners, server);
    set_inherited_options(listeners, server);
    status = start_listening(listeners, (uv_stream_t *)server, status);
    if (!status) opened->sockets[opened->count++] = (uv_stream_t *)server;
    return status;
}

static bool is_missing_address(int status) {
    return status == UV_EADDRNOTAVAIL || status == UV_EAFNOSUPPORT || status == UV_EPROTONOSUPPORT ||
           status == UV_EAI_ADDRFAMILY;
}

static void close_port(port_sockets *port) {
    while (port->count) close_server(port->sockets[--port->count]);
    port->port = 0;
    buffer_free(&port->addresses);
}

static void close_if_moved(port_sockets *port, int64_t number, const buffer *addresses) {
    if (port->port != number || !slice_equals(buffer_slice(addresses), buffer_slice(&port->addresses)))
        close_port(port);
}

static bool open_port(listeners *listeners, port_sockets *opened, int64_t number, const buffer *bind, buffer *problem) {
    if (opened->port == number) return true;
    buffer addresses = {0};
    buffer_append(&addresses, buffer_slice(bind));
    buffer_append(&opened->addresses, buffer_slice(bind));
    char *rest = (char *)buffer_text(&addresses);
    bool is_open = true;
    for (char *word; is_open && (word = strtok_r(rest, " ", &rest));) {
        bool is_optional = *word == '-';
        int status = listen_on_address(listeners, opened, word + is_optional, number);
        is_open = !status || (is_optional && is_missing_address(status));
        if (!is_open)
            buffer_print(problem, "cannot listen on %s port %" PRId64 ": %s", word + is_optional, number,
                         uv_strerror(status));
    }
    buffer_free(&addresses);
    opened->port = is_open ? number : 0;
    if (!is_open) close_port(opened);
    return is_open;
}

/* All changed ports are closed before any is opened, so that one can take over another's number. */
static bool update_tcp(listeners *listeners, buffer *problem) {
    const process_options *options = listeners->options;
    int64_t tls_port = listeners->tls_options->port;
    if (options->https_port && !tls_port) {
        buffer_print(problem, HTTPS_PORT_PROBLEM);
        return false;
    }
    close_if_moved(&listeners->plain, options->port, &options->bind);
    close_if_moved(&listeners->tls, tls_port, &options->bind);
    close_if_moved(&listeners->http, options->http_port, &options->http_bind);
    close_if_moved(&listeners->https, options->https_port, &options->http_bind);
    return open_port(listeners, &listeners->plain, options->port, &options->bind, problem) &&
           open_port(listeners, &listeners->tls, tls_port, &options->bind, problem) &&
           open_port(listeners, &listeners->http, options->http_port, &options->http_bind, problem) &&
           open_port(listeners, &listeners->https, options->https_port, &options->http_bind, problem);
}

/* A daemon that was killed leaves its socket file behind. One that still answers, or any other file, stays. */
static void remove_stale_socket(const struct sockaddr_un *address) {
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (probe < 0) return;
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

static int listen_on_path(listeners *listeners, slice path, const struct group *group) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path.length >= sizeof address.sun_path) return UV_ENAMETOOLONG;
    slice_copy(address.sun_path, path);
    remove_stale_socket(&address);

    uv_pipe_t *server = memory_allocate(NULL, sizeof(union uv_any_handle));
    uv_pipe_init(listeners->loop, server, 0);
    int status = uv_pipe_bind(server, address.sun_path);
    mode_t mode = (mode_t)listeners->options->socket_mode;
    if (!status && group && chown(address.sun_path, (uid_t)-1, group->gr_gid) != 0)
        status = uv_translate_sys_error(errno);
    if (!status && mode && chmod(address.sun_path, mode) != 0) status = uv_translate_sys_error(errno);
    status = start_listening(listeners, (uv_stream_t *)server, status);
    if (!status) listeners->local = (uv_stream_t *)server;
    return status;
}

bool listeners_update(listeners *listeners, buffer *problem) {
    follow_keepalive(listeners);
    if (!update_tcp(listeners, problem)) return false;
    slice path = buffer_slice(&listeners->options->socket_path);
    const buffer *group_name = &listeners->options->socket_group;
    bool must_open = path.length && !listeners->local, has_group = must_open && group_name->length;
    const struct group *group = has_group ? getgrnam(group_name->data) : NULL;
    if (has_group && !group) {
        buffer_print(problem, "unixsocketgroup: there is no group '%s'", group_name->data);
        return false;
    }
    int status = must_open ? listen_on_path(listeners, path, group) : 0;
    bool is_listening = listeners->plain.count || listeners->tls.count || listeners->local;
    if (status)
        buffer_print(problem, "cannot listen on the Unix socket %s: %s", path.data, uv_strerror(status));
    else if (!is_listening)
        buffer_print(problem, "there is nothing to listen on: set bind and port or tls-port, or unixsocket");
    return !status && is_listening;
}

void listeners_close(listeners *listeners) {
    close_port(&listeners->plain);
    close_port(&listeners->tls);
    close_port(&listeners->http);
    close_port(&listeners->https);
    if (listeners->local) close_server(listeners->local);
    listeners->local = NULL;
}
