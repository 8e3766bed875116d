/* A load generator: sends one command template to a server on loopback, and checks every reply.
 *
 * Placeholders have a fixed width, so the request is encoded once, and making the next one only overwrites digits.
 * Each connection sends a pipeline's worth of requests, and the next when all of their replies are in. */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static const char usage[] =
    "Usage: load --port N [OPTION...] -- WORD...\n"
    "  --requests N      how many to send (100000)\n"
    "  --connections N   (50)\n"
    "  --pipeline N      requests in flight on each connection (32)\n"
    "  --keys N          {key} in a word becomes a number below N, in 12 digits (100000)\n"
    "  --first-key N     added to that number (0)\n"
    "  --members N       {member} becomes a number below N, in 12 digits (1)\n"
    "  --value-bytes N   {value} becomes so many bytes (32)\n"
    "  --in-order        every key in turn, then again with the next member; otherwise both are random\n"
    "  --tls             speak TLS, without checking the server's certificate\n"
    "  --allow-null      a null in a reply is no failure; an error always is\n";

enum { DIGITS = 12, MAX_FIELDS = 64, READ_BYTES = 1 << 16, SILENCE_LIMIT_MS = 60000 };

typedef struct {
    uint64_t port, requests, connections, pipeline, keys, first_key, members, value_bytes;
    int in_order, allow_null, tls;
} settings;

typedef struct {
    size_t offset;
    bool is_member;
} field;

typedef struct {
    char *bytes;
    size_t length;
    field fields[MAX_FIELDS];
    size_t field_count;
} request_template;

typedef struct {
    SSL *tls; /* or NULL */
    char *output;
    size_t output_length, output_sent;
    uint64_t values_due;    /* replies, and the elements of those that have begun */
    uint64_t bytes_to_skip; /* the rest of a bulk string */
    char line[256];         /* the start of the line being read */
    size_t line_length;
} connection;

typedef struct {
    settings settings;
    request_template request;
    uint64_t issued, random_state;
} load;

static _Noreturn void fail(const char *what, const char *detail) {
    fprintf(stderr, "load: %s: %s\n", what, detail);
    exit(1);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("calloc", strerror(errno));
    return memory;
}

/* Requests */

static bool skip_prefix(const char **text, const char *prefix) {
    if (strncmp(*text, prefix, strlen(prefix)) != 0) return false;
    *text += strlen(prefix);
    return true;
}

/* Returns the word's length with its placeholders filled. Given a request, also appends it there. */
static size_t expand_word(const char *word, size_t value_bytes, request_template *request) {
    size_t length = 0;
    while (*word) {
        size_t width = DIGITS;
        char filler = '0';
        bool is_member = skip_prefix(&word, "{member}");
        if (is_member || skip_prefix(&word, "{key}")) {
            if (request && request->field_count == MAX_FIELDS) fail("the template", "too many placeholders");
            if (request) request->fields[request->field_count++] = (field){request->length + length, is_member};
        } else if (skip_prefix(&word, "{value}")) {
            width = value_bytes;
            filler = 'v';
        } else {
            width = 1;
            filler = *word++;
        }
        if (request) memset(request->bytes + request->length + length, filler, width);
        length += width;
    }
    if (request) request->length += length;
    return length;
}

static void encode_template(request_template *request, char **words, int count, size_t value_bytes) {
    enum { FRAMING_BYTES = 32 };
    size_t capacity = FRAMING_BYTES;
    for (int i = 0; i < count; i++) capacity += FRAMING_BYTES + expand_word(words[i], value_bytes, NULL);
    request->bytes = allocate(capacity, 1);
    request->length = sprintf(request->bytes, "*%d\r\n", count);
    for (int i = 0; i < count; i++) {
        request->length +=
            sprintf(request->bytes + request->length, "$%zu\r\n", expand_word(words[i], value_bytes, NULL));
        expand_word(words[i], value_bytes, request);
        request->length += sprintf(request->bytes + request->length, "\r\n");
    }
}

static uint64_t random_below(load *load, uint64_t bound) {
    load->random_state = load->random_state * 6364136223846793005u + 1442695040888963407u;
    return (load->random_state >> 24) % bound;
}

static void write_request(load *load, char *to) {
    const settings *settings = &load->settings;
    uint64_t turn = load->issued++;
    uint64_t key = settings->in_order ? turn % settings->keys : random_below(load, settings->keys);
    uint64_t member =
        settings->in_order ? turn / settings->keys % settings->members : random_below(load, settings->members);

    memcpy(to, load->request.bytes, load->request.length);
    for (size_t i = 0; i < load->request.field_count; i++) {
        field field = load->request.fields[i];
        uint64_t number = field.is_member ? member : settings->first_key + key;
        for (size_t digit = DIGITS; number && digit > 0; number /= 10) to[field.offset + --digit] = '0' + number % 10;
    }
}

static void start_pipeline(load *load, connection *connection) {
    connection->output_length = connection->output_sent = 0;
    while (connection->values_due < load->settings.pipeline && load->issued < load->settings.requests) {
        write_request(load, connection->output + connection->output_length);
        connection->output_length += load->request.length;
        connection->values_due++;
    }
}

/* Replies, in RESP2 */

static void take_line(const load *load, connection *connection) {
    const char *line = connection->line;
    if (connection->values_due == 0) fail("a reply to nothing", line);
    connection->values_due--;
    if (line[0] == '+' || line[0] == ':') return;
    if (line[0] != '$' && line[0] != '*') fail("the server answered", line);

    long long size = strtoll(line + 1, NULL, 10);
    if (size < 0) {
        if (!load->settings.allow_null) fail("the server answered", "null");
    } else if (line[0] == '$') {
        connection->bytes_to_skip = size + 2;
    } else {
        connection->values_due += size;
    }
}

static void take_bytes(const load *load, connection *connection, const char *next, const char *end) {
    while (next < end) {
        if (connection->bytes_to_skip) {
            size_t count = end - next;
            if (count > connection->bytes_to_skip) count = connection->bytes_to_skip;
            connection->bytes_to_skip -= count;
            next += count;
        } else if (*next == '\n') {
            connection->line[connection->line_length] = '\0';
            connection->line_length = 0;
            take_line(load, connection);
            next++;
        } else {
            if (connection->line_length < sizeof connection->line - 1)
                connection->line[connection->line_length++] = *next;
            next++;
        }
    }
}

/* Sockets */

static int connect_to(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) < 0)
        fail("connect", strerror(errno));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return descriptor;
}

static _Noreturn void fail_in_tls(const char *what) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    fail(what, reason ? reason : "the connection has ended");
}

static SSL *start_tls(SSL_CTX *context, int descriptor) {
    SSL *tls = SSL_new(context);
    if (!tls || !SSL_set_fd(tls, descriptor) || SSL_connect(tls) != 1) fail_in_tls("SSL_connect");
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    return tls;
}

/* For what SSL_read or SSL_write returned: the bytes that it moved. */
static size_t tls_count(const SSL *tls, int result, const char *what) {
    int error = SSL_get_error(tls, result);
    if (error && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) fail_in_tls(what);
    return error ? 0 : result;
}

/* There is room for a whole TLS record, so OpenSSL keeps back nothing that poll would not announce. */
static size_t receive(const connection *connection, int descriptor, char input[READ_BYTES]) {
    if (connection->tls) return tls_count(connection->tls, SSL_read(connection->tls, input, READ_BYTES), "SSL_read");
    ssize_t count = recv(descriptor, input, READ_BYTES, 0);
    if (count <= 0) fail("recv", count ? strerror(errno) : "the server closed the connection");
    return count;
}

static size_t transmit(const connection *connection, int descriptor) {
    const char *bytes = connection->output + connection->output_sent;
    size_t length = connection->output_length - connection->output_sent;
    if (connection->tls) return tls_count(connection->tls, SSL_write(connection->tls, bytes, (int)length), "SSL_write");
    ssize_t count = send(descriptor, bytes, length, MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN) fail("send", strerror(errno));
    return count < 0 ? 0 : count;
}

/* Does what the socket is ready for. Returns false once the connection has nothing left to do. */
static bool advance(load *load, connection *connection, struct pollfd *socket) {
    if (socket->revents & ~POLLOUT) {
        char input[READ_BYTES];
        size_t count = receive(connection, socket->fd, input);
        take_bytes(load, connection, input, input + count);
    }
    if (connection->values_due == 0 && connection->bytes_to_skip == 0) {
        start_pipeline(load, connection);
        if (connection->values_due == 0) return false;
    }
    if (connection->output_sent < connection->output_length)
        connection->output_sent += transmit(connection, socket->fd);
    socket->events = connection->output_sent < connection->output_length ? POLLIN | POLLOUT : POLLIN;
    return true;
}

static void run(load *load) {
    size_t count = load->settings.connections;
    connection *connections = allocate(count, sizeof *connections);
    struct pollfd *sockets = allocate(count, sizeof *sockets);
    SSL_CTX *context = load->settings.tls ? SSL_CTX_new(TLS_client_method()) : NULL;
    /* Else each server's OpenSSL, and its configuration, would pick a group of its own, and some cost ten times more.
     */
    if (context && !SSL_CTX_set1_groups_list(context, "X25519")) fail_in_tls("X25519");
    for (size_t i = 0; i < count; i++) {
        connections[i].output = allocate(load->settings.pipeline, load->request.length);
        sockets[i] = (struct pollfd){.fd = connect_to(load->settings.port), .events = POLLOUT};
        if (load->settings.tls) connections[i].tls = start_tls(context, sockets[i].fd);
    }
    for (size_t busy = count; busy > 0;) {
        int ready = poll(sockets, count, SILENCE_LIMIT_MS);
        if (ready <= 0) fail("poll", ready ? strerror(errno) : "the server has stopped answering");
        for (size_t i = 0; i < count; i++) {
            if (!sockets[i].revents || advance(load, &connections[i], &sockets[i])) continue;
            sockets[i].fd = -1; /* poll skips it; it stays open, so that closing is not part of the measurement */
            busy--;
        }
    }
    for (size_t i = 0; i < count; i++) {
        SSL_free(connections[i].tls);
        free(connections[i].output);
    }
    SSL_CTX_free(context);
    free(connections);
    free(sockets);
}

static void parse_options(settings *settings, int count, char **arguments) {
    uint64_t *numbers[] = {&settings->port, &settings->requests,  &settings->connections, &settings->pipeline,
                           &settings->keys, &settings->first_key, &settings->members,     &settings->value_bytes};
    const struct option options[] = {
        {"port", required_argument, NULL, 0}, /* those with a number come first, in the order above */
        {"requests", required_argument, NULL, 0},
        {"connections", required_argument, NULL, 0},
        {"pipeline", required_argument, NULL, 0},
        {"keys", required_argument, NULL, 0},
        {"first-key", required_argument, NULL, 0},
        {"members", required_argument, NULL, 0},
        {"value-bytes", required_argument, NULL, 0},
        {"in-order", no_argument, &settings->in_order, true},
        {"allow-null", no_argument, &settings->allow_null, true},
        {"tls", no_argument, &settings->tls, true},
        {NULL, 0, NULL, 0},
    };
    int index, result;
    while ((result = getopt_long(count, arguments, "", options, &index)) == 0) {
        if (options[index].has_arg == no_argument) continue;
        char *end;
        *numbers[index] = strtoull(optarg, &end, 10);
        if (*end || *optarg < '0' || *optarg > '9') fail(options[index].name, "needs a whole number");
    }
    bool has_zero = !settings->connections || !settings->pipeline || !settings->keys || !settings->members;
    if (result != -1 || optind == count || has_zero || !settings->port || settings->port > UINT16_MAX) {
        fputs(usage, stderr);
        exit(2);
    }
}

int main(int count, char **arguments) {
    load load = {
        .settings =
            {.requests = 100000, .connections = 50, .pipeline = 32, .keys = 100000, .members = 1, .value_bytes = 32},
    };
    parse_options(&load.settings, count, arguments);
    encode_template(&load.request, arguments + optind, count - optind, load.settings.value_bytes);
    signal(SIGPIPE, SIG_IGN);
    run(&load);
    free(load.request.bytes);
    return 0;
}
