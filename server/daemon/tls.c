/* TLS as a transport on top of another transport, here called its stream.
 *
 * OpenSSL never sees a socket. It reads ciphertext from a slice that the stream has filled, and writes it to a buffer
 * that takes everything. So it never wants to write, no call is ever retried, and a turn makes the same system calls as
 * without TLS. Both areas are shared: a connection keeps only what its owner or its stream could not take.
 *
 * A stream is read only when the owner has room, and for no more bytes than fit there. But a TLS record can be
 * decrypted only when it is whole, so bytes may be left over, which no socket event will announce. Such a connection
 * reads no further and goes on the `due` list: it is served before each poll, for as long as its owner is reading.
 * Read-ahead is off, so what is left over is exactly our own ciphertext and what SSL_pending reports.
 *
 * Handshakes wait in a queue of their own, which gets a slice of each turn. One that has begun holds several times the
 * memory of an open connection, so it goes before those that have not.
 *
 * SSL_get_error needs OpenSSL's error queue to be empty before each call. Emptying it is slow, so that is done only
 * after the calls that may have filled it. */
#include "server/daemon/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/containers/list.h"
#include "common/invariant.h"
#include "common/net/tls_memory.h"

enum {
    READ_LIMIT_BYTES = 64 * KIB,
    ENCRYPTED_AT_ONCE_BYTES = 64 * KIB,
    HANDSHAKE_READ_BYTES = 16 * KIB,
    /* Only a peer that provokes alerts and never reads them gets this far. */
    UNSENT_LIMIT_BYTES = 256 * KIB,

    HANDSHAKE_SLICE_NS = 500 * 1000,
    LONGEST_HANDSHAKE_SLICE_NS = 20 * 1000 * 1000,
    TIMEOUT_CHECK_MS = 100,
    WARNING_GAP_MS = 1000,
};

struct tls {
    const tls_options *options;
    const logger *logger;
    tls_contexts contexts;
    BIO_METHOD *method;
    meter meter;          /* the connections' own memory, outside OpenSSL */
    size_t counted_bytes; /* how much of it tls_memory.h knows of */
    const size_t *limit_bytes;

    list_node due;        /* open connections with work that no socket event will announce */
    list_node stepping;   /* the same, for those in their handshake */
    list_node beginning;  /* and for those that are before their first step */
    list_node handshakes; /* all that are under way, oldest first */
    uv_idle_t idle;
    uv_timer_t timer;
    uint64_t next_warning_ms;
    uint64_t left_waiting_ns; /* when the last slice ended, if handshakes were still waiting; else 0 */

    /* For the call into OpenSSL that is under way. */
    slice incoming;
    buffer outgoing;

    /* From a stream's `reserve` to its `received`. */
    char *room;
    size_t room_bytes;
    char arrivals[READ_LIMIT_BYTES];
};

typedef struct channel {
    transport transport;
    transport *stream;
    tls *tls;
    SSL *ssl;
    enum { HANDSHAKING, OPEN, FAILED } state;
    bool is_reading;
    const char *end_reason; /* once no more ciphertext will come; a static text */
    bool has_ended;         /* and the owner has been told */
    buffer unread, unsent;  /* ciphertext */
    list_node in_queue, in_handshakes;
    uint64_t begun_ms;
} channel;

/* OpenSSL's way in and out */

static int take_incoming(BIO *bio, char *room, size_t capacity, size_t *count) {
    slice *incoming = &((tls *)BIO_get_data(bio))->incoming;
    BIO_clear_retry_flags(bio);
    *count = MIN(capacity, incoming->length);
    if (!*count) {
        BIO_set_retry_read(bio);
        return 0;
    }
    slice_copy(room, slice_first(*incoming, *count));
    *incoming = slice_after(*incoming, *count);
    return 1;
}

static int add_outgoing(BIO *bio, const char *bytes, size_t length, size_t *count) {
    buffer_append(&((tls *)BIO_get_data(bio))->outgoing, (slice){bytes, length});
    *count = length;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Keeps what OpenSSL has not taken of `incoming`, which began as the unread bytes if there were any. */
static void keep_incoming(channel *channel) {
    slice rest = channel->tls->incoming;
    channel->tls->incoming = SLICE("");
    if (!rest.length || channel->state == FAILED)
        buffer_free(&channel->unread);
    else if (channel->unread.length)
        buffer_remove_first(&channel->unread, channel->unread.length - rest.length);
    else
        buffer_append(&channel->unread, rest);
}

/* Keeps what OpenSSL has written, but for the first bytes, which are sent. */
static void keep_outgoing(channel *channel, size_t sent) {
    buffer *outgoing = &channel->tls->outgoing;
    if (sent < outgoing->length) buffer_append(&channel->unsent, slice_after(buffer_slice(outgoing), sent));
    outgoing->length = 0;
}

/* Queues and endings */

static void on_idle(uv_idle_t *idle);

static void schedule(channel *channel) {
    tls *tls = channel->tls;
    if (channel->state != HANDSHAKING)
        list_append(&tls->due, &channel->in_queue);
    else
        list_append(SSL_in_before(channel->ssl) ? &tls->beginning : &tls->stepping, &channel->in_queue);
    uv_idle_start(&tls->idle, on_idle);
}

static void report_end(channel *channel, const char *reason) {
    if (!channel->has_ended) channel->transport.handler->ended(channel->transport.owner, reason);
    channel->has_ended = true;
}

/* Whether TLS is over its memory limit even after dropping the cached sessions. */
static bool is_full(tls *tls) {
    if (tls_count_memory(tls) > *tls->limit_bytes) tls_contexts_forget_sessions(&tls->contexts);
    return tls_count_memory(tls) > *tls->limit_bytes;
}

/* Anyone who can reach the port can fail a handshake, so most of a flood is logged only as verbose. So are health
 * checks, which send nothing. */
static void log_failure(const channel *channel, const char *reason) {
    tls *tls = channel->tls;
    uint64_t now_ms = uv_now(tls->timer.loop);
    bool matters = BIO_number_read(SSL_get_rbio(channel->ssl)) || is_full(tls);
    bool is_warning = now_ms >= tls->next_warning_ms && matters;
    if (is_warning) tls->next_warning_ms = now_ms + WARNING_GAP_MS;
    log_write(tls->logger, is_warning ? LOG_WARNING : LOG_VERBOSE, "Closing the connection from %s: %s",
              endpoint_named(&channel->transport.peer).text, reason);
}

/* Fails the connection. Later writes are discarded, but an alert that says why may still go out. */
static void fail(channel *channel, const char *what, const char *cause) {
    char reason[256];
    snprintf(reason, sizeof reason, "%s: %s", what, cause);
    if (SSL_is_server(channel->ssl)) log_failure(channel, reason);
    channel->state = FAILED;
    channel->end_reason = what;
    channel->transport.congested = false;
    list_remove(&channel->in_handshakes);
    list_remove(&channel->in_queue);
    schedule(channel);
    report_end(channel, reason);
}

static void fail_in_openssl(channel *channel) {
    long verdict = SSL_get_verify_result(channel->ssl);
    bool is_not_tls = channel->state == HANDSHAKING && ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
    const char *cause = tls_take_error();
    if (verdict != X509_V_OK)
        fail(channel, "its TLS certificate is refused", X509_verify_cert_error_string(verdict));
    else
        fail(channel, channel->state == HANDSHAKING ? "the TLS handshake failed" : "TLS failed",
             is_not_tls ? "it does not speak TLS" : cause);
}

/* Reading */

static bool has_leftovers(const channel *channel) {
    return channel->state == OPEN && (channel->unread.length || SSL_pending(channel->ssl));
}

/* Decrypts records from `incoming` into the owner's buffer. After the peer's close_notify, writing can go on. */
static void decrypt(channel *channel, char *room, size_t capacity) {
    tls *tls = channel->tls;
    size_t filled = 0, count = 0;
    int error = SSL_ERROR_NONE;
    while (!error && filled < capacity && (tls->incoming.length || SSL_pending(channel->ssl))) {
        if (SSL_read_ex(channel->ssl, room + filled, capacity - filled, &count))
            filled += count;
        else
            error = SSL_get_error(channel->ssl, 0);
    }
    channel->transport.handler->received(channel->transport.owner, filled);
    keep_outgoing(channel, 0);
    if (error == SSL_ERROR_ZERO_RETURN) {
        channel->end_reason = "the connection was closed";
        tls->incoming = SLICE("");
    } else if (error && error != SSL_ERROR_WANT_READ) {
        fail_in_openssl(channel);
    } else if (channel->unsent.length > UNSENT_LIMIT_BYTES) {
        fail(channel, "TLS failed", "it does not read the alerts that it causes");
    }
    keep_incoming(channel);
}

/* Delivers as much left-over input as the owner has room for, and then the end of the connection if that has come. */
static void deliver_leftovers(channel *channel) {
    const transport *transport = &channel->transport;
    while (channel->is_reading && has_leftovers(channel)) {
        size_t capacity;
        char *room = transport->handler->reserve(transport->owner, &capacity);
        if (!capacity) {
            schedule(channel);
            return;
        }
        channel->tls->incoming = buffer_slice(&channel->unread);
        decrypt(channel, room, capacity);
    }
    if (channel->end_reason && !has_leftovers(channel)) report_end(channel, channel->end_reason);
}

/* The stream's callbacks */

static char *reserve(void *owner, size_t *capacity) {
    channel *channel = owner;
    tls *tls = channel->tls;
    *capacity = 0;
    if (channel->state == HANDSHAKING) {
        *capacity = HANDSHAKE_READ_BYTES - channel->unread.length;
    } else if (channel->is_reading && !channel->end_reason && !has_leftovers(channel)) {
        tls->room = channel->transport.handler->reserve(channel->transport.owner, &tls->room_bytes);
        *capacity = MIN(tls->room_bytes, sizeof tls->arrivals);
    }
    return tls->arrivals;
}

static void received(void *owner, size_t count) {
    channel *channel = owner;
    tls *tls = channel->tls;
    if (channel->state == HANDSHAKING) {
        buffer_append(&channel->unread, (slice){tls->arrivals, count});
        schedule(channel);
        return;
    }
    tls->incoming = (slice){tls->arrivals, count};
    decrypt(channel, tls->room, tls->room_bytes);
    deliver_leftovers(channel);
    if (channel->has_ended || (channel->unsent.length && !channel->stream->congested)) schedule(channel);
}

static void writable(void *owner) { schedule(owner); }

/* An end without close_notify is like one with it: requests and frames say their own length, so a cut cannot pass for a
 * whole one. */
static void ended(void *owner, const char *reason) {
    channel *channel = owner;
    channel->end_reason = reason;
    schedule(channel);
}

static const transport_handler handler = {reserve, received, writable, ended};

/* Work before the poll */

static void send_unsent(channel *channel) {
    size_t sent = transport_write(channel->stream, buffer_slice(&channel->unsent));
    if (sent == channel->unsent.length)
        buffer_free(&channel->unsent);
    else
        buffer_remove_first(&channel->unsent, sent);
}

static void serve(channel *channel) {
    transport *transport = &channel->transport;
    send_unsent(channel);
    deliver_leftovers(channel);
    if (channel->unsent.length) send_unsent(channel);
    transport_set_reading(channel->stream, channel->is_reading && !channel->end_reason);
    if (!transport->congested || channel->stream->congested) return;
    transport->congested = false;
    transport->handler->writable(transport->owner);
}

static void step_handshake(channel *channel) {
    if (SSL_is_server(channel->ssl) && is_full(channel->tls)) {
        fail(channel, "TLS connections have used up their memory", "maxmemory leaves too little of the machine's");
        return;
    }
    transport_describe(&channel->transport, channel->stream);
    channel->tls->incoming = buffer_slice(&channel->unread);
    int error = SSL_get_error(channel->ssl, SSL_do_handshake(channel->ssl));
    keep_outgoing(channel, 0);
    if (!error) {
        channel->state = OPEN;
        list_remove(&channel->in_handshakes);
        schedule(channel);
    } else if (error != SSL_ERROR_WANT_READ) {
        fail_in_openssl(channel);
    } else if (channel->end_reason) {
        fail(channel, "the TLS handshake did not finish", channel->end_reason);
    }
    ERR_clear_error();
    keep_incoming(channel);
    send_unsent(channel);
}

static channel *next_to_step(tls *tls) {
    list_node *queue = list_is_empty(&tls->stepping) ? &tls->beginning : &tls->stepping;
    return list_first(queue, channel, in_queue);
}

/* After a long turn the slice is half as long as that, or a busy node would finish one handshake in each turn. */
static void step_handshakes(tls *tls) {
    uint64_t now_ns = uv_hrtime(), waited_ns = tls->left_waiting_ns ? now_ns - tls->left_waiting_ns : 0;
    uint64_t until_ns = now_ns + MIN(MAX(waited_ns / 2, HANDSHAKE_SLICE_NS), LONGEST_HANDSHAKE_SLICE_NS);
    for (channel *each; now_ns < until_ns && (each = next_to_step(tls)); now_ns = uv_hrtime()) {
        list_remove(&each->in_queue);
        step_handshake(each);
    }
    tls->left_waiting_ns = next_to_step(tls) ? now_ns : 0;
}

/* It stops the loop, because the owners now have work for the node's turn, and the poll must not wait. */
static void on_idle(uv_idle_t *idle) {
    tls *tls = idle->data;
    step_handshakes(tls);
    list_node due;
    list_take_all(&due, &tls->due);
    for (channel *each; (each = list_first(&due, channel, in_queue));) {
        list_remove(&each->in_queue);
        serve(each);
    }
    if (!next_to_step(tls) && list_is_empty(&tls->due)) uv_idle_stop(idle);
    uv_stop(idle->loop);
}

static void on_timer(uv_timer_t *timer) {
    tls *tls = timer->data;
    for (channel *oldest; (oldest = list_first(&tls->handshakes, channel, in_handshakes));) {
        if (uv_now(timer->loop) - oldest->begun_ms < (uint64_t)tls->options->handshake_timeout_ms) return;
        fail(oldest, "the TLS handshake did not finish", "it took longer than tls-handshake-timeout-ms");
    }
    uv_timer_stop(timer);
}

/* The transport's operations */

/* Ciphertext cannot be taken back, so it is made a piece at a time, and only while the stream takes all of it. */
static size_t write_parts(transport *transport, const slice *parts, size_t count) {
    channel *channel = (struct channel *)transport;
    const buffer *outgoing = &channel->tls->outgoing;
    size_t taken = 0, total = 0;
    for (size_t i = 0; i < count; i++) total += parts[i].length;
    if (channel->unsent.length) send_unsent(channel);
    for (slice rest = *parts; channel->state == OPEN && taken < total && !channel->stream->congested;) {
        if (!rest.length) rest = *++parts;
        size_t encrypted = 0;
        if (!SSL_write_ex(channel->ssl, rest.data, MIN(rest.length, ENCRYPTED_AT_ONCE_BYTES), &encrypted))
            fail_in_openssl(channel);
        taken += encrypted;
        rest = slice_after(rest, encrypted);
        bool is_gathering = channel->state == OPEN && taken < total && outgoing->length < ENCRYPTED_AT_ONCE_BYTES;
        if (!is_gathering) keep_outgoing(channel, transport_write(channel->stream, buffer_slice(outgoing)));
    }
    if (channel->state == FAILED) return total;
    transport->congested = channel->stream->congested;
    return taken;
}

static size_t write_bytes(transport *transport, slice bytes) { return write_parts(transport, &bytes, 1); }

/* A handshake is read even if the owner wants no input. As on a socket, an owner that starts reading is told of an
 * earlier end. */
static void set_reading(transport *transport, bool reading) {
    channel *channel = (struct channel *)transport;
    channel->is_reading = reading;
    channel->has_ended &= !reading;
    if (channel->state == HANDSHAKING) return;
    transport_set_reading(channel->stream, reading && !channel->end_reason);
    if (reading && (has_leftovers(channel) || channel->end_reason)) schedule(channel);
}

/* OpenSSL forbids close_notify after a fatal error. The peer's own is not waited for. */
static void close_channel(transport *transport) {
    channel *channel = (struct channel *)transport;
    if (channel->state == OPEN && SSL_shutdown(channel->ssl) < 0) ERR_clear_error();
    keep_outgoing(channel, 0);
    send_unsent(channel);
    transport_close(channel->stream);
    SSL_free(channel->ssl);
    list_remove(&channel->in_queue);
    list_remove(&channel->in_handshakes);
    buffer_free(&channel->unread);
    buffer_free(&channel->unsent);
    memory_free(&channel->tls->meter, channel, sizeof *channel);
}

static const transport_operations operations = {write_bytes, set_reading, close_channel, write_parts};

static channel *channel_create(tls *tls, SSL_CTX *context, transport *stream) {
    channel *created = memory_allocate(&tls->meter, sizeof *created);
    *created = (channel){.transport = {&operations, .congested = true},
                         .stream = stream,
                         .tls = tls,
                         .ssl = SSL_new(context),
                         .unread.meter = &tls->meter,
                         .unsent.meter = &tls->meter,
                         .begun_ms = uv_now(tls->timer.loop)};
    BIO *bio = BIO_new(tls->method);
    INVARIANT(created->ssl && bio);
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(created->ssl, bio, bio);
    SSL_set_read_ahead(created->ssl, 0);
    transport_describe(&created->transport, stream);

    list_append(&tls->handshakes, &created->in_handshakes);
    if (!uv_is_active((uv_handle_t *)&tls->timer))
        uv_timer_start(&tls->timer, on_timer, TIMEOUT_CHECK_MS, TIMEOUT_CHECK_MS);
    transport_attach(stream, &handler, created);
    return created;
}

transport *tls_accept(tls *tls, transport *stream) {
    channel *accepted = channel_create(tls, tls->contexts.accepting, stream);
    SSL_set_accept_state(accepted->ssl);
    if (is_full(tls)) schedule(accepted); /* to fail, even if it sends nothing */
    return &accepted->transport;
}

/* The handshake begins once the stream has connected, and so is writable. */
transport *tls_connect(tls *tls, transport *stream, const char *host) {
    channel *created = channel_create(tls, tls->contexts.connecting, stream);
    SSL *ssl = created->ssl;
    SSL_set_connect_state(ssl);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) != 1)
        INVARIANT(*host && SSL_set1_host(ssl, host) == 1 && SSL_set_tlsext_host_name(ssl, host) == 1);
    ERR_clear_error();
    if (!stream->congested) schedule(created);
    return &created->transport;
}

tls *tls_create(uv_loop_t *loop, const tls_options *options, const logger *logger) {
    tls *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->options = options;
    created->logger = logger;
    tls_memory_start_counting();
    created->method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "transport");
    INVARIANT(created->method);
    BIO_meth_set_read_ex(created->method, take_incoming);
    BIO_meth_set_write_ex(created->method, add_outgoing);
    BIO_meth_set_ctrl(created->method, control);
    list_init(&created->due);
    list_init(&created->stepping);
    list_init(&created->beginning);
    list_init(&created->handshakes);
    uv_idle_init(loop, &created->idle);
    uv_timer_init(loop, &created->timer);
    created->idle.data = created->timer.data = created;
    return created;
}

size_t tls_count_memory(tls *tls) {
    if (tls->meter.bytes != tls->counted_bytes) tls_memory_add(tls->meter.bytes - tls->counted_bytes);
    tls->counted_bytes = tls->meter.bytes;
    return tls_memory_bytes();
}

void tls_set_limit(tls *tls, const size_t *limit_bytes) { tls->limit_bytes = limit_bytes; }

void tls_borrow_contexts(tls *tls, const struct tls *from) { tls->contexts = from->contexts; }

bool tls_can_connect(const tls *tls) { return tls->contexts.connecting != NULL; }

bool tls_load(tls *tls, buffer *problem) { return tls_contexts_load(&tls->contexts, tls->options, problem); }
