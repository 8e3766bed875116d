#include "server/daemon/sign_in.h"

#include <microhttpd.h>

#include "server/daemon/socket.h"
#include "server/node/node.h"

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* The result may hold any byte, and lies in `decoded`. */
static slice decode(buffer *decoded, slice text) {
    buffer_append(decoded, text);
    decoded->length = MHD_http_unescape((char *)buffer_text(decoded));
    return buffer_slice(decoded);
}

/* Only an https_relay reaches the library through a Unix socket. */
static bool uses_tls(struct MHD_Connection *connection) {
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, family = 0;
    return getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) == 0 && family == AF_UNIX;
}

/* Another site can point a name of its own at 127.0.0.1, and so try passwords through a visitor's browser. */
static bool names_loopback(const char *host) {
    if (!host) return false;
    size_t bracketed = *host == '[' ? strcspn(host, "]") : 0;
    slice name = {host, bracketed + strcspn(host + bracketed, ":")};
    if (slice_is(name, "localhost") || slice_is(name, "[::1]")) return true;
    char text[INET_ADDRSTRLEN] = "";
    struct in_addr address;
    if (name.length < sizeof text) slice_copy(text, name);
    return inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* A proxy on this machine connects from loopback, wherever its own client is. */
static bool is_proxied(struct MHD_Connection *connection) {
    return header(connection, "Forwarded") || header(connection, "X-Forwarded-For") || header(connection, "X-Real-IP");
}

/* A new name keeps a command from clients that do not know it, so the page does not use one for them. */
static bool has_renamed_commands(dispatcher *dispatcher) {
    const slice needed[] = {SLICE("AUTH"), SLICE("HELLO"), SLICE("LAPSE"), SLICE("QUIT")};
    for (const slice *name = needed; name < needed + COUNT_OF(needed); name++)
        if (dispatcher_find(dispatcher, name, 1) != dispatcher_find_original(dispatcher, name, 1)) return true;
    return false;
}

sign_in sign_in_begin(struct MHD_Connection *connection, const http_route *route, struct node *node, int64_t *due_us) {
    page_request request = {0};
    request.is_local = socket_describe_address(
        &request.peer, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    if (!uses_tls(connection) &&
        (!request.is_local || !names_loopback(header(connection, "Host")) || is_proxied(connection)))
        return (sign_in){NULL, MHD_HTTP_FORBIDDEN,
                         "-DENIED Key names are shown only over TLS or on loopback. Open this page on the node's "
                         "https-port, or at localhost through an SSH tunnel.\r\n"};
    if (has_renamed_commands(node->dispatcher))
        return (sign_in){NULL, MHD_HTTP_FORBIDDEN,
                         "-DENIED This tab needs the commands AUTH, HELLO, LAPSE and QUIT, and this node's "
                         "rename-command has renamed or disabled one of them.\r\n"};

    static const char scheme[] = "Lapse ";
    const char *credentials = header(connection, "Authorization");
    const char *colon = credentials ? strchr(credentials, ':') : NULL;
    if (!colon || strncmp(credentials, scheme, strlen(scheme)) != 0)
        return (sign_in){NULL, MHD_HTTP_UNAUTHORIZED, "-NOAUTH Sign in first.\r\n"};
    credentials += strlen(scheme);

    const char *encoded_key = header(connection, "Lapse-Key"), *database = header(connection, "Lapse-Database");
    buffer user = {0}, password = {0}, key = {0}, commands = {0};
    request.user = decode(&user, (slice){credentials, (size_t)(colon - credentials)});
    request.password = decode(&password, slice_of(colon + 1));
    if (database) page_command_add(&commands, (slice[]){SLICE("SELECT"), slice_of(database)}, 2);
    route->add_commands(decode(&key, slice_of(encoded_key ? encoded_key : "")), &commands);
    request.commands = buffer_slice(&commands);
    sign_in begun = {page_client_open(node, &request, due_us)};
    buffer *buffers[] = {&user, &password, &key, &commands};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    return begun;
}
