#include "server/node/listeners.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void on_connection(uv_stream_t *server, int status) {
    listeners *listeners = server->data;
    if (status < 0) {
        log_write(listeners->logger, LOG_WARNING, "Cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    transport *accepted = stream_accept(server, (unsigned)listeners->options->keepalive_seconds);
    if (accepted) listeners->accepted(listeners->context, accepted);
}

static void free_server(uv_handle_t *handle) { memory_free(NULL, handle, sizeof(union uv_any_handle)); }

static void close_server(uv_stream_t *server) { uv_close((uv_handle_t *)server, free_server); }

/* Given how binding went, listens or closes the socket, and returns how that went. */
static int start_listening(listeners *listeners, uv_stream_t *server, int status) {
    server->data = listeners;
    if (!status) status = uv_listen(server, (int)listeners->options->tcp_backlog, on_connection);
    if (status) close_server(server);
    return status;
}

static int listen_on_address(listeners *listeners, const char *host) {
    if (listeners->tcp_count == BIND_LIMIT) return UV_E2BIG;
    const char *name = strcmp(host, "*") == 0 ? "0.0.0.0" : strcmp(host, "::*") == 0 ? "::" : host;
    char port[8];
    snprintf(port, sizeof port, "%d", (int)listeners->options->port);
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
    status = start_listening(listeners, (uv_stream_t *)server, status);
    if (!status) listeners->tcp[listeners->tcp_count++] = (uv_stream_t *)server;
    return status;
}

static bool is_missing_address(int status) {
    return status == UV_EADDRNOTAVAIL || status == UV_EAFNOSUPPORT || status == UV_EPROTONOSUPPORT ||
           status == UV_EAI_ADDRFAMILY;
}

static bool listen_on_addresses(listeners *listeners, buffer *problem) {
    buffer addresses = {0};
    buffer_append(&addresses, buffer_slice(&listeners->options->bind));
    char *rest = (char *)buffer_text(&addresses);
    bool is_open = true;
    for (char *word; is_open && (word = strtok_r(rest, " ", &rest));) {
        bool is_optional = *word == '-';
        int status = listen_on_address(listeners, word + is_optional);
        is_open = !status || (is_optional && is_missing_address(status));
        if (!is_open)
            buffer_print(problem, "cannot listen on %s port %" PRId64 ": %s", word + is_optional,
                         listeners->options->port, uv_strerror(status));
    }
    buffer_free(&addresses);
    return is_open;
}

static void close_tcp(listeners *listeners) {
    while (listeners->tcp_count) close_server(listeners->tcp[--listeners->tcp_count]);
    buffer_free(&listeners->bound);
}

static bool update_tcp(listeners *listeners, buffer *problem) {
    buffer wanted = {0};
    buffer_print(&wanted, "%" PRId64 " %s", listeners->options->port, buffer_slice(&listeners->options->bind).data);
    bool is_open = slice_equals(buffer_slice(&wanted), buffer_slice(&listeners->bound));
    if (!is_open) {
        close_tcp(listeners);
        is_open = !listeners->options->port || listen_on_addresses(listeners, problem);
        if (is_open) buffer_append(&listeners->bound, buffer_slice(&wanted));
    }
    buffer_free(&wanted);
    return is_open;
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

static int listen_on_path(listeners *listeners, slice path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path.length >= sizeof address.sun_path) return UV_ENAMETOOLONG;
    slice_copy(address.sun_path, path);
    remove_stale_socket(&address);

    uv_pipe_t *server = memory_allocate(NULL, sizeof(union uv_any_handle));
    uv_pipe_init(listeners->loop, server, 0);
    int status = uv_pipe_bind(server, address.sun_path);
    mode_t mode = (mode_t)listeners->options->socket_mode;
    if (!status && mode && chmod(address.sun_path, mode) != 0) status = uv_translate_sys_error(errno);
    status = start_listening(listeners, (uv_stream_t *)server, status);
    if (!status) listeners->local = (uv_stream_t *)server;
    return status;
}

bool listeners_update(listeners *listeners, buffer *problem) {
    if (!update_tcp(listeners, problem)) return false;
    slice path = buffer_slice(&listeners->options->socket_path);
    int status = path.length && !listeners->local ? listen_on_path(listeners, path) : 0;
    if (status)
        buffer_print(problem, "cannot listen on the Unix socket %s: %s", path.data, uv_strerror(status));
    else if (!listeners->tcp_count && !listeners->local)
        buffer_print(problem, "there is nothing to listen on: set port and bind, or unixsocket");
    return !status && (listeners->tcp_count || listeners->local);
}

void listeners_close(listeners *listeners) {
    close_tcp(listeners);
    if (listeners->local) close_server(listeners->local);
    listeners->local = NULL;
}
