/* A load generator: sends one command template to a server on loopback, and checks every reply.
 *
 * Placeholders have a fixed width, so the request is encoded once, and making the next one only overwrites digits.
 * Each connection sends a pipeline's worth of requests, and the next when all of their replies are in. */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "replies.h"

static const char usage[] =
    "Usage: load --port N [OPTION...] -- WORD...\n"
    "  --requests N      how many to send (100000)\n"
    "  --milliseconds N  send no more after this long\n"
    "  --watch PID       once all connections are open, watch this server and print: its CPU ns per request; and of "
    "the\n"
    "                    first connection's pipelines, the most ns that one took, and that the main thread ran in one\n"
    "  --connections N   (50)\n"
    "  --pipeline N      requests in flight on each connection (32)\n"
    "  --keys N          {key} in a word becomes a number below N, in 12 digits (100000)\n"
    "  --first-key N     added to that number (0)\n"
    "  --members N       {member} becomes a number below N, in 12 digits (1)\n"
    "  --value-bytes N   {value} becomes so many bytes (32)\n"
    "  --values FILE     each request gets the file's next value as its last word; corpora.py makes such files\n"
    "  --in-order        every key in turn, then again with the next member; otherwise both are random\n"
    "  --tls             speak TLS, without checking the server's certificate\n"
    "  --allow-null      a null reply is no failure; an error always is\n";

enum { DIGITS = 12, MAX_FIELDS = 64, READ_BYTES = 1 << 16, SILENCE_LIMIT_MS = 60000, EVENTS_PER_POLL = 1024 };
enum { FRAMING_BYTES = 32 };

typedef struct {
    uint64_t port, requests, connections, pipeline, keys, first_key, members, value_bytes, milliseconds, watched_pid;
    int in_order, allow_null, tls;
    const char *values_path;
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

/* Each value follows its length. After the last comes the first again. */
typedef struct {
    char *bytes;
    size_t length, position, longest;
} value_file;

typedef struct {
    int descriptor;
    uint32_t awaited_events;
    SSL *tls; /* or NULL */
    char *output;
    size_t output_length, output_sent;
    replies replies;
} connection;

typedef struct {
    const connection *connection;
    clockid_t server_clock;
    int schedule_file; /* starts with the time that the server's main thread has run */
    uint64_t started_cpu_ns;
    uint64_t lap_ns, lap_thread_ns, longest_ns, longest_thread_ns;
} watch;

typedef struct {
    settings settings;
    watch watch;
    request_template request;
    value_file values;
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

/* Watching the server */

static uint64_t read_ns(clockid_t clock) {
    struct timespec now;
    if (clock_gettime(clock, &now) != 0) fail("clock_gettime", strerror(errno));
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void keep_longest(uint64_t *longest, uint64_t *last, uint64_t now) {
    if (*last && now - *last > *longest) *longest = now - *last;
    *last = now;
}

static void watch_lap(watch *watch) {
    char text[64] = "";
    if (pread(watch->schedule_file, text, sizeof text - 1, 0) <= 0) fail("schedstat", strerror(errno));
    keep_longest(&watch->longest_thread_ns, &watch->lap_thread_ns, strtoull(text, NULL, 10));
    keep_longest(&watch->longest_ns, &watch->lap_ns, read_ns(CLOCK_MONOTONIC));
}

static void watch_start(watch *watch, pid_t pid, const connection *connection) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
    watch->schedule_file = open(path, O_RDONLY);
    if (watch->schedule_file < 0 || clock_getcpuclockid(pid, &watch->server_clock) != 0) fail(path, "cannot be read");
    watch->connection = connection;
    watch->started_cpu_ns = read_ns(watch->server_clock);
}

static void watch_print(const watch *watch, uint64_t requests) {
    double cpu_ns = (double)(read_ns(watch->server_clock) - watch->started_cpu_ns);
    printf("%f %" PRIu64 " %" PRIu64 "\n", cpu_ns / (double)requests, watch->longest_ns, watch->longest_thread_ns);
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

static void encode_template(request_template *request, char **words, int count, const settings *settings) {
    size_t value_bytes = settings->value_bytes;
    size_t capacity = FRAMING_BYTES;
    for (int i = 0; i < count; i++) capacity += FRAMING_BYTES + expand_word(words[i], value_bytes, NULL);
    request->bytes = allocate(capacity, 1);
    request->length = sprintf(request->bytes, "*%d\r\n", count + (settings->values_path != NULL));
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

static const char *next_value(value_file *values, uint32_t *length) {
    size_t start = values->position + sizeof *length;
    if (start <= values->length) memcpy(length, values->bytes + values->position, sizeof *length);
    if (start > values->length || *length > values->length - start) fail("the file of values", "it is cut short");
    values->position = (start + *length) % values->length;
    return values->bytes + start;
}

static void read_values(value_file *values, const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0) fail(path, strerror(errno));
    values->bytes = allocate(status.st_size + 1, 1);
    values->length = fread(values->bytes, 1, status.st_size, file);
    fclose(file);
    do {
        uint32_t length;
        next_value(values, &length);
        if (length > values->longest) values->longest = length;
    } while (values->position);
}

static size_t write_value(value_file *values, char *to) {
    uint32_t length;
    const char *value = next_value(values, &length);
    char *end = mempcpy(to + sprintf(to, "$%" PRIu32 "\r\n", length), value, length);
    return stpcpy(end, "\r\n") - to;
}

/* Returns the request's length. */
static size_t write_request(load *load, char *to) {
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
    return load->request.length + (load->values.bytes ? write_value(&load->values, to + load->request.length) : 0);
}

static void start_pipeline(load *load, connection *connection) {
    if (connection == load->watch.connection) watch_lap(&load->watch);
    connection->output_length = connection->output_sent = 0;
    while (connection->replies.due < load->settings.pipeline && load->issued < load->settings.requests) {
        connection->output_length += write_request(load, connection->output + connection->output_length);
        replies_expect(&connection->replies, 1, load->settings.allow_null, false);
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
static size_t receive(const connection *connection, char input[READ_BYTES]) {
    if (connection->tls) return tls_count(connection->tls, SSL_read(connection->tls, input, READ_BYTES), "SSL_read");
    ssize_t count = recv(connection->descriptor, input, READ_BYTES, 0);
    if (count <= 0) fail("recv", count ? strerror(errno) : "the server closed the connection");
    return count;
}

static void take_replies(connection *connection) {
    char input[READ_BYTES];
    const char *refused = replies_take(&connection->replies, input, receive(connection, input));
    if (refused) fail("the server answered", refused);
}

static size_t transmit(const connection *connection) {
    const char *bytes = connection->output + connection->output_sent;
    size_t length = connection->output_length - connection->output_sent;
    if (connection->tls) return tls_count(connection->tls, SSL_write(connection->tls, bytes, (int)length), "SSL_write");
    ssize_t count = send(connection->descriptor, bytes, length, MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN) fail("send", strerror(errno));
    return count < 0 ? 0 : count;
}

/* Does what the socket is ready for. Returns the events to wait for, which are none once it has nothing left to do. */
static uint32_t advance(load *load, connection *connection, uint32_t events) {
    if (events & ~EPOLLOUT) take_replies(connection);
    if (replies_are_complete(&connection->replies)) {
        start_pipeline(load, connection);
        if (connection->replies.due == 0) return 0;
    }
    if (connection->output_sent < connection->output_length) connection->output_sent += transmit(connection);
    return connection->output_sent < connection->output_length ? EPOLLIN | EPOLLOUT : EPOLLIN;
}

/* A connection that is done stays open, so that closing is not part of the measurement. */
static void await(int poller, connection *connection, uint32_t events) {
    if (events == connection->awaited_events) return;
    int operation = !events ? EPOLL_CTL_DEL : connection->awaited_events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(poller, operation, connection->descriptor, &(struct epoll_event){events, {connection}}) != 0)
        fail("epoll_ctl", strerror(errno));
    connection->awaited_events = events;
}

/* Returns once the server has taken the connection in. */
static void greet(connection *connection) {
    connection->output_length = sprintf(connection->output, "PING\r\n");
    replies_expect(&connection->replies, 1, false, false);
    while (!replies_are_complete(&connection->replies)) {
        if (!connection->output_sent) connection->output_sent = transmit(connection);
        take_replies(connection);
    }
}

static void send_all(load *load, int poller) {
    settings *settings = &load->settings;
    uint64_t until_ns = read_ns(CLOCK_MONOTONIC) + 1000000 * settings->milliseconds;
    for (size_t busy = settings->connections; busy > 0;) {
        struct epoll_event ready[EVENTS_PER_POLL];
        int count = epoll_wait(poller, ready, EVENTS_PER_POLL, SILENCE_LIMIT_MS);
        if (count <= 0) fail("epoll_wait", count ? strerror(errno) : "the server has stopped answering");
        for (int i = 0; i < count; i++) {
            uint32_t awaited = advance(load, ready[i].data.ptr, ready[i].events);
            await(poller, ready[i].data.ptr, awaited);
            busy -= !awaited;
        }
        if (settings->milliseconds && read_ns(CLOCK_MONOTONIC) > until_ns) settings->requests = load->issued;
    }
}

static void run(load *load) {
    const settings *settings = &load->settings;
    connection *connections = allocate(settings->connections, sizeof *connections);
    SSL_CTX *context = settings->tls ? SSL_CTX_new(TLS_client_method()) : NULL;
    /* Else each server's OpenSSL would pick a group of its own, and some cost ten times more. */
    if (context && !SSL_CTX_set1_groups_list(context, "X25519")) fail_in_tls("X25519");
    int poller = epoll_create1(0);
    for (connection *each = connections; each < connections + settings->connections; each++) {
        each->output = allocate(settings->pipeline, load->request.length + FRAMING_BYTES + load->values.longest);
        each->descriptor = connect_to(settings->port);
        if (settings->tls) each->tls = start_tls(context, each->descriptor);
        if (settings->watched_pid) greet(each);
        await(poller, each, EPOLLOUT);
    }
    if (settings->watched_pid) watch_start(&load->watch, (pid_t)settings->watched_pid, connections);
    send_all(load, poller);
    if (settings->watched_pid) watch_print(&load->watch, load->issued);
    for (size_t i = 0; i < settings->connections; i++) {
        SSL_free(connections[i].tls);
        free(connections[i].output);
    }
    SSL_CTX_free(context);
    free(connections);
}

static void parse_options(settings *settings, int count, char **arguments) {
    uint64_t *numbers[] = {&settings->port,       &settings->requests,    &settings->connections,
                           &settings->pipeline,   &settings->keys,        &settings->first_key,
                           &settings->members,    &settings->value_bytes, &settings->milliseconds,
                           &settings->watched_pid};
    const struct option options[] = {
        {"port", required_argument, NULL, 0}, /* those with a number come first, in the order above */
        {"requests", required_argument, NULL, 0},
        {"connections", required_argument, NULL, 0},
        {"pipeline", required_argument, NULL, 0},
        {"keys", required_argument, NULL, 0},
        {"first-key", required_argument, NULL, 0},
        {"members", required_argument, NULL, 0},
        {"value-bytes", required_argument, NULL, 0},
        {"milliseconds", required_argument, NULL, 0},
        {"watch", required_argument, NULL, 0},
        {"values", required_argument, NULL, 0},
        {"in-order", no_argument, &settings->in_order, true},
        {"allow-null", no_argument, &settings->allow_null, true},
        {"tls", no_argument, &settings->tls, true},
        {NULL, 0, NULL, 0},
    };
    int index, result;
    while ((result = getopt_long(count, arguments, "", options, &index)) == 0) {
        if (options[index].has_arg == no_argument) continue;
        if (strcmp(options[index].name, "values") == 0) {
            settings->values_path = optarg;
            continue;
        }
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
    encode_template(&load.request, arguments + optind, count - optind, &load.settings);
    if (load.settings.values_path) read_values(&load.values, load.settings.values_path);
    signal(SIGPIPE, SIG_IGN);
    run(&load);
    free(load.request.bytes);
    free(load.values.bytes);
    return 0;
}
