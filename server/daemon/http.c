/* Accepts HTTP connections, runs libmicrohttpd in short rounds, and closes connections that live too long. */
#include "server/daemon/http.h"

#include <fcntl.h>
#include <microhttpd.h>

#include "common/invariant.h"
#include "server/daemon/https_relay.h"
#include "server/daemon/sign_in.h"

enum {
    REQUEST_LIMIT_BYTES = 32 * KIB, /* the line and the headers, and the library's notes on them */
    LIFETIME_US = 10 * 1000 * 1000,
    /* The lifetime while all connections are in use and others wait, so that idle ones cannot lock a health check
     * out. */
    CROWDED_LIFETIME_US = 250 * 1000,
    REST_PER_WORK = 4,
    /* Caps the pause after a round, since a round during which the process was stopped seems very long. */
    LONGEST_REST_US = 100 * 1000,
};

/* The lag page gets only this node's files, and no script of it can turn text into markup. */
static const char content_policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                                     "connect-src 'self'; base-uri 'none'; form-action 'none'; "
                                     "frame-ancestors 'none'; require-trusted-types-for 'script'";

typedef struct answer {
    const http_route *route;
    unsigned status;
    struct MHD_Response *response;
} answer;

static int64_t now_us(void) { return (int64_t)(uv_hrtime() / 1000); }

static struct MHD_Response *make_response(const char *content_type, slice body) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.length, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    INVARIANT(response);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY, content_policy);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    return response;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, slice body) {
    struct MHD_Response *response = make_response("text/plain; charset=utf-8", body);
    if (status == MHD_HTTP_UNAUTHORIZED) MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Lapse");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static const answer *answer_for(http *http, const http_route *route) {
    for (size_t i = 0; i < BUFFER_COUNT(&http->answers, answer); i++)
        if (BUFFER_ITEMS(&http->answers, answer)[i].route == route) return &BUFFER_ITEMS(&http->answers, answer)[i];
    buffer body = {0};
    if (!route->fill) buffer_append(&body, slice_of(route->constant));
    unsigned status = !route->fill || route->fill(http->node, &body) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    answer *made = BUFFER_PUSH(&http->answers, answer);
    *made = (answer){route, status, make_response(route->content_type, buffer_slice(&body))};
    buffer_free(&body);
    return made;
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* The library calls this once for the request, and again when its connection is resumed. */
static enum MHD_Result answer_by_commands(http *http, struct MHD_Connection *connection, const http_route *route) {
    static const unsigned statuses[] = {[PAGE_ANSWERED] = MHD_HTTP_OK,
                                        [PAGE_NOT_SIGNED_IN] = MHD_HTTP_UNAUTHORIZED,
                                        [PAGE_FAILED] = MHD_HTTP_SERVICE_UNAVAILABLE};
    struct http_connection *own = http->connections;
    while (own->socket != socket_of(connection)) own++;
    if (own->opened_us == NEVER) return MHD_NO;
    if (!own->client) {
        sign_in begun = sign_in_begin(connection, route, http->node, &http->due_us);
        if (!begun.client) return respond(connection, begun.status, slice_of(begun.refusal));
        own->client = begun.client;
    }
    page_outcome outcome = page_client_advance(own->client);
    if (outcome != PAGE_WAITS) return respond(connection, statuses[outcome], page_client_replies(own->client));
    MHD_suspend_connection(connection);
    own->suspended = connection;
    return MHD_YES;
}

static void resume_finished(http *http) {
    for (struct http_connection *each = http->connections; each < http->connections + http->connection_count; each++) {
        if (!each->suspended || (each->opened_us != NEVER && page_client_advance(each->client) == PAGE_WAITS)) continue;
        MHD_resume_connection(each->suspended);
        each->suspended = NULL;
    }
}

/* It answers as soon as the headers are in, so a body is never read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_bytes, // NOLINT(readability-non-const-parameter): the library's type
                                  void **state) {
    (void)version, (void)upload, (void)upload_bytes, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, SLICE("only GET and HEAD are allowed\n"));
    const http_route *route = route_find(path);
    if (!route) return respond(connection, MHD_HTTP_NOT_FOUND, SLICE("no such page\n"));
    if (route->add_commands) return answer_by_commands(context, connection, route);
    const answer *found = answer_for(context, route);
    return MHD_queue_response(connection, found->status, found->response);
}

/* Keeps the connections in order of age. */
static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    (void)state;
    http *http = context;
    int socket = socket_of(connection);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        INVARIANT(http->connection_count < HTTP_CONNECTION_LIMIT);
        http->connections[http->connection_count++] = (struct http_connection){socket, now_us()};
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < http->connection_count; i++) {
        if (http->connections[i].socket != socket)
            http->connections[kept++] = http->connections[i];
        else if (http->connections[i].client)
            page_client_close(http->connections[i].client);
    }
    http->connection_count = kept;
}

/* The descriptor stays readable until the next round, which may have to wait. */
static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    ((http *)poll->data)->due_us = 0;
    uv_poll_stop(poll);
}

void http_init(http *http, const listeners *listeners, tls *tls) {
    *http = (struct http){listeners, tls, .due_us = NEVER};
    list_init(&http->relays);
}

void http_note_connection(http *http) {
    http->has_waiting = true;
    http->due_us = 0;
}

/* It fails if descriptors are short, and is tried again for the next connection. */
static bool start_daemon(http *http, uv_loop_t *loop) {
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
                                    on_request, http, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_LIMIT_BYTES,
                                    MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_END);
    if (!http->daemon) return false;
    INVARIANT(uv_poll_init(loop, &http->poll, MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd) ==
              0);
    http->poll.data = http;
    return true;
}

/* Takes the stream over. Returns the library's end of the relay, or -1. */
static int open_relay(http *http, transport *stream) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        transport_close(stream);
        return -1;
    }
    size_t count = 0;
    for (const list_node *each = http->relays.next; each != &http->relays; each = each->next) count++;
    if (count == HTTP_CONNECTION_LIMIT) https_relay_close(list_first(&http->relays, https_relay, node));
    https_relay *relay = https_relay_open(tls_accept(http->tls, stream), pair[0], &http->due_us);
    relay->opened_us = now_us();
    list_append(&http->relays, &relay->node);
    return pair[1];
}

/* libuv holds one connection for each socket, and takes no other until that one is accepted. It never gives up a
 * descriptor, so the library gets a copy. Returns whether it got one. */
static bool accept_from(http *http, uv_stream_t *server, bool uses_tls) {
    transport *stream = socket_accept(server);
    if (!stream) return false;
    struct sockaddr_storage peer;
    socklen_t peer_bytes = sizeof peer;
    bool is_ready = getpeername(stream->descriptor, (struct sockaddr *)&peer, &peer_bytes) == 0 &&
                    (http->daemon || start_daemon(http, server->loop));
    int socket = -1;
    if (is_ready && uses_tls) {
        socket = open_relay(http, stream);
    } else {
        if (is_ready) socket = fcntl(stream->descriptor, F_DUPFD_CLOEXEC, 0);
        transport_close(stream);
    }
    return socket >= 0 && MHD_add_connection(http->daemon, socket, (struct sockaddr *)&peer, peer_bytes) == MHD_YES;
}

/* Some releases of the library announce a connection only in their next run, so the room is counted here. */
static void accept_waiting(http *http) {
    const port_sockets *plain = &http->listeners->http, *secure = &http->listeners->https;
    size_t i = 0, room = HTTP_CONNECTION_LIMIT - http->connection_count;
    for (; i < plain->count + secure->count && room; i++) {
        bool uses_tls = i >= plain->count;
        room -= accept_from(http, uses_tls ? secure->sockets[i - plain->count] : plain->sockets[i], uses_tls);
    }
    http->has_waiting = i < plain->count + secure->count;
}

/* Returns when the oldest relay's time is up. */
static int64_t pass_responses(http *http) {
    int64_t due_us = NEVER, time_us = now_us();
    for (list_node *each = http->relays.next, *next; each != &http->relays; each = next) {
        next = each->next;
        https_relay *relay = CONTAINER_OF(each, https_relay, node);
        int64_t end_us = relay->opened_us + LIFETIME_US;
        if (end_us > time_us && https_relay_pass_response(relay))
            due_us = MIN(due_us, end_us);
        else
            https_relay_close(relay);
    }
    return due_us;
}

/* The library closes a connection when it sees that it has been shut down. Returns when the next one's time is up. */
static int64_t cut_off_overdue(http *http) {
    int64_t time_us = now_us();
    for (size_t i = 0; i < http->connection_count; i++) {
        struct http_connection *each = &http->connections[i];
        if (each->opened_us == NEVER) continue;
        int64_t end_us = each->opened_us + (http->has_waiting && i == 0 ? CROWDED_LIFETIME_US : LIFETIME_US);
        if (end_us > time_us) return end_us;
        shutdown(each->socket, SHUT_RDWR);
        each->opened_us = NEVER;
        if (each->suspended) http->due_us = 0;
    }
    return NEVER;
}

/* Returns when there will be work even if no descriptor says so. */
static int64_t run_round(http *http) {
    if (http->has_waiting) accept_waiting(http);
    if (!http->daemon) return NEVER;
    list_each (each, &http->relays, https_relay, node) https_relay_pass_request(each);
    resume_finished(http);
    MHD_run(http->daemon);
    int64_t relay_due_us = pass_responses(http);
    for (size_t i = 0; i < BUFFER_COUNT(&http->answers, answer); i++)
        MHD_destroy_response(BUFFER_ITEMS(&http->answers, answer)[i].response);
    buffer_free(&http->answers);
    uv_poll_start(&http->poll, UV_READABLE, on_readable);
    if (http->has_waiting && http->connection_count < HTTP_CONNECTION_LIMIT) return 0;

    int64_t due_us = cut_off_overdue(http);
    due_us = MIN(due_us, relay_due_us);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES ? MIN(due_us, now_us() + (int64_t)wait_ms * 1000)
                                                              : due_us;
}

int64_t http_serve(http *http, struct node *node) {
    if (http->due_us == NEVER) return NEVER;
    int64_t time_us = now_us();
    if (time_us >= MAX(http->due_us, http->rested_us)) {
        http->node = node;
        http->due_us = NEVER; /* the round may leave work for the next */
        int64_t due_us = run_round(http);
        http->due_us = MIN(http->due_us, due_us);
        int64_t work_us = now_us() - time_us;
        time_us += work_us;
        http->rested_us = time_us + MIN(REST_PER_WORK * work_us, LONGEST_REST_US);
    }
    return http->due_us == NEVER ? NEVER : (MAX(http->due_us, http->rested_us) - time_us + 999) / 1000;
}
