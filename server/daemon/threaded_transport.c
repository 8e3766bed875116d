/* Turns a transport's operations into messages to an I/O thread, and its messages into the owner's callbacks. */
#include "server/daemon/threaded_transport.h"

#include "server/daemon/socket.h"

enum {
    READ_WINDOW_BYTES = 16 * KIB, /* it grows to four times the last read */
    SHORT_READ_WINDOW_BYTES = 4 * KIB,
    SHORT_WRITE_WINDOW_BYTES = 16 * KIB,

    BYTES_PER_LOAD = 16 * KIB,
    HANDSHAKE_LOAD = 50,
};

typedef struct threaded_transport {
    transport transport;
    threaded_transports *all;
    io_thread *thread;
    bool is_outgoing, is_parsed, is_reading, is_closed;
    bool has_ended;                         /* the owner has been told */
    const char *end_reason;                 /* once nothing more will come from the socket */
    size_t allowed_bytes;                   /* what may still come before the I/O thread is allowed more */
    uint64_t taken_bytes, known_sent_bytes; /* of the output */
    uint64_t awaited_bytes;                 /* what had been taken at the last IO_AWAIT_WRITABLE */
    size_t unsent_bytes;                    /* what is charged for the output that the I/O thread keeps */
    buffer unread;                          /* input that the owner has had no room for */
    list_node in_due;
    transport *socket; /* until it has moved to the thread; it stays if that fails */
    buffer host;       /* that it connects to with TLS */

    cache_gap gap;
    io_connection connection;
} threaded_transport;

static void make_due(threaded_transport *self) { list_append(&self->all->due, &self->in_due); }

static io_message *add_message(threaded_transport *self, io_message_kind kind, size_t length) {
    return io_thread_add(self->thread, kind, &self->connection, length);
}

static void add_load(threaded_transport *self, size_t bytes) {
    self->all->load += (self->all->last_served != self) + bytes / BYTES_PER_LOAD;
    self->all->last_served = self;
}

/* So it is for a client that has not authenticated: one whose requests are not parsed, and that is no replica. And for
 * all while buffers are short: the clients' budget is at least half of the allowance, and is short from half of that.
 * Unsent bytes are added although the meter may have them too, since it is charged for them only after the turn. */
static bool has_short_windows(const threaded_transport *self) {
    bool is_trusted = self->is_outgoing || self->transport.user || self->is_parsed;
    const memory_account *account = self->all->account;
    size_t unsent_bytes = atomic_load_explicit(&self->all->unsent_bytes, memory_order_relaxed);
    return !is_trusted || account->clients.bytes + unsent_bytes > account->allowance_bytes / 4;
}

static void charge(threaded_transport *self) {
    meter *meter = &self->all->account->clients;
    meter_subtract(meter, self->transport.held_bytes);
    self->transport.held_bytes = self->unread.capacity + self->unsent_bytes;
    meter_add(meter, self->transport.held_bytes);
}

/* Reading */

static void allow_reading(threaded_transport *self, size_t last_read_bytes) {
    size_t window_bytes =
        has_short_windows(self) ? SHORT_READ_WINDOW_BYTES : MAX(READ_WINDOW_BYTES, 4 * last_read_bytes);
    if (self->allowed_bytes > window_bytes / 2) return;
    add_message(self, IO_ALLOW_READING, 0)->extra_bytes = window_bytes - self->allowed_bytes;
    self->allowed_bytes = window_bytes;
}

/* Returns how many bytes the owner took. */
static size_t deliver(threaded_transport *self, slice bytes) {
    const transport *transport = &self->transport;
    size_t taken = 0;
    while (self->is_reading && taken < bytes.length) {
        size_t capacity;
        char *room = transport->handler->reserve(transport->owner, &capacity);
        if (!capacity) break;
        slice piece = slice_first(slice_after(bytes, taken), capacity);
        slice_copy(room, piece);
        transport->handler->received(transport->owner, piece.length);
        taken += piece.length;
    }
    return taken;
}

static void take_input(threaded_transport *self, const io_message *message) {
    slice bytes = {message->payload, message->length};
    self->allowed_bytes -= bytes.length;
    self->all->stats->reads += !self->thread->is_parked;
    add_load(self, bytes.length);
    size_t taken = self->unread.length ? 0 : deliver(self, bytes);
    if (taken < bytes.length) {
        buffer_append(&self->unread, slice_after(bytes, taken));
        charge(self);
        make_due(self);
        return;
    }
    const transport *transport = &self->transport;
    if (message->extra_bytes && transport->handler->parsed)
        transport->handler->parsed(transport->owner, bytes.length,
                                   (slice){bytes.data + ring_aligned(bytes.length), message->extra_bytes});
    allow_reading(self, bytes.length);
}

/* An owner that is reading but has no room is asked again after the next turn, as by a socket that stays readable. */
static void deliver_unread(threaded_transport *self) {
    size_t taken = deliver(self, buffer_slice(&self->unread));
    buffer_remove_first(&self->unread, taken);
    if (self->unread.length) {
        if (self->is_reading) make_due(self);
        return;
    }
    buffer_free(&self->unread);
    charge(self);
    if (!self->end_reason) {
        allow_reading(self, MIN(taken, self->thread->piece_bytes));
    } else if (!self->has_ended) {
        self->has_ended = true;
        self->transport.handler->ended(self->transport.owner, self->end_reason);
    }
}

/* As on a socket, an owner that starts reading is told of an earlier end. */
static void set_reading(transport *transport, bool reading) {
    threaded_transport *self = (threaded_transport *)transport;
    self->is_reading = reading;
    self->has_ended &= !reading;
    if (reading && (self->unread.length || self->end_reason)) make_due(self);
}

static void set_parsing(transport *transport, bool parsing) {
    threaded_transport *self = (threaded_transport *)transport;
    self->is_parsed = parsing;
    atomic_store_explicit(&self->connection.parses, parsing, memory_order_relaxed);
}

/* Writing */

static size_t count_unsent(threaded_transport *self) {
    self->known_sent_bytes = atomic_load_explicit(&self->connection.sent_bytes, memory_order_relaxed);
    return self->taken_bytes - self->known_sent_bytes;
}

static void become_congested(threaded_transport *self) {
    if (self->transport.congested) return;
    self->transport.congested = true;
    self->awaited_bytes = self->taken_bytes;
    self->unsent_bytes = memory_footprint(count_unsent(self));
    charge(self);
    add_message(self, IO_AWAIT_WRITABLE, 0);
}

static void become_writable(threaded_transport *self) {
    self->transport.congested = false;
    self->unsent_bytes = 0;
    charge(self);
    self->transport.handler->writable(self->transport.owner);
}

/* Whether the window has room for these bytes. The I/O thread's count is read only if the last one does not tell. */
static bool make_room(threaded_transport *self, size_t bytes, size_t window_bytes) {
    if (self->taken_bytes - self->known_sent_bytes + bytes <= window_bytes) return true;
    if (count_unsent(self) + bytes <= window_bytes) return true;
    io_thread_sync(self->thread);
    return !count_unsent(self);
}

static size_t write_parts(transport *transport, const slice *parts, size_t count) {
    threaded_transport *self = (threaded_transport *)transport;
    io_thread *thread = self->thread;
    size_t window_bytes = has_short_windows(self) ? SHORT_WRITE_WINDOW_BYTES : thread->inbox.capacity;
    size_t taken = 0, total = 0;
    for (size_t i = 0; i < count; i++) total += parts[i].length;
    for (slice rest = *parts; taken < total;) {
        size_t length = MIN(total - taken, MIN(thread->piece_bytes, window_bytes));
        if (!make_room(self, length, window_bytes)) {
            become_congested(self);
            break;
        }
        char *room = add_message(self, IO_WRITE, length)->payload;
        for (size_t filled = 0; filled < length;) {
            if (!rest.length) rest = *++parts;
            slice piece = slice_first(rest, length - filled);
            slice_copy(room + filled, piece);
            rest = slice_after(rest, piece.length);
            filled += piece.length;
        }
        taken += length;
        self->taken_bytes += length;
        if (taken < total) io_thread_flush(thread); /* it writes one piece while the next is copied */
    }
    self->all->stats->writes += !thread->is_parked;
    add_load(self, taken);
    return taken;
}

static size_t write_bytes(transport *transport, slice bytes) { return write_parts(transport, &bytes, 1); }

/* What the socket does not take stays with the owner, so slow readers of one value share it. */
static size_t write_in_place(transport *transport, segment value) {
    threaded_transport *self = (threaded_transport *)transport;
    size_t written = self->connection.in_place_bytes;
    self->connection.in_place_bytes = 0;
    if (written) return written;
    segments_append(&transport->held_values, value);
    memcpy(add_message(self, IO_WRITE_IN_PLACE, sizeof value.bytes)->payload, &value.bytes, sizeof value.bytes);
    become_congested(self);
    self->all->stats->writes += !self->thread->is_parked;
    add_load(self, MIN(value.bytes.length, MIB));
    return 0;
}

/* `sent_bytes` does not tell: it counts what the thread's stream has taken, which that may still hold. */
static void await_sent(transport *transport) {
    threaded_transport *self = (threaded_transport *)transport;
    if (self->awaited_bytes != self->taken_bytes) become_congested(self);
}

/* Opening and closing */

static void destroy(threaded_transport *self) {
    buffer_free(&self->connection.end_reason);
    buffer_free(&self->host);
    memory_free(NULL, self, sizeof *self);
}

static void close_transport(transport *transport) {
    threaded_transport *self = (threaded_transport *)transport;
    self->is_closed = true;
    self->thread->connection_count--;
    list_remove(&self->in_due);
    buffer_free(&self->unread);
    self->unsent_bytes = 0;
    charge(self);
    if (!self->socket) {
        add_message(self, IO_CLOSE, 0);
        return;
    }
    transport_close(self->socket);
    destroy(self);
}

static const transport_operations operations = {write_bytes,
                                                set_reading,
                                                close_transport,
                                                write_parts,
                                                .write_in_place = write_in_place,
                                                .set_parsing = set_parsing,
                                                .await_sent = await_sent};

static void move_to_thread(threaded_transport *self) {
    io_connection *connection = &self->connection;
    transport_describe(&self->transport, self->socket);
    int descriptor = socket_detach(self->socket, &connection->is_tcp);
    if (descriptor < 0) {
        self->end_reason = uv_strerror(descriptor);
        make_due(self);
        return;
    }
    self->socket = NULL;
    self->transport.descriptor = connection->descriptor = descriptor;
    slice host = buffer_slice(&self->host);
    memcpy(add_message(self, IO_OPEN, host.length + 1)->payload, host.data, host.length + 1);
    allow_reading(self, 0);
    self->transport.congested = false;
    if (connection->security == WITHOUT_TLS) return;
    become_congested(self);
    self->all->load += HANDSHAKE_LOAD;
}

static char *reserve_nothing(void *owner, size_t *capacity) {
    (void)owner;
    *capacity = 0;
    return NULL;
}

static void note_connected(void *owner) { make_due(owner); }

static void note_failure(void *owner, const char *reason) {
    ((threaded_transport *)owner)->end_reason = reason;
    make_due(owner);
}

static const transport_handler while_connecting = {reserve_nothing, NULL, note_connected, note_failure};

static threaded_transport *create(threaded_transports *all, io_thread *thread, transport *socket) {
    threaded_transport *created = memory_allocate(NULL, sizeof *created);
    *created = (threaded_transport){{&operations, .congested = true, .held_values.items.meter = &all->account->clients},
                                    all,
                                    thread,
                                    .socket = socket};
    thread->connection_count++;
    return created;
}

transport *threaded_accept(threaded_transports *all, io_thread *thread, transport *socket, bool uses_tls) {
    threaded_transport *accepted = create(all, thread, socket);
    accepted->connection.security = uses_tls ? ACCEPTS_TLS : WITHOUT_TLS;
    move_to_thread(accepted);
    return &accepted->transport;
}

transport *threaded_connect(threaded_transports *all, io_thread *thread, transport *socket, bool uses_tls) {
    threaded_transport *created = create(all, thread, socket);
    created->is_outgoing = true;
    created->connection.security = uses_tls ? CONNECTS_WITH_TLS : WITHOUT_TLS;
    if (uses_tls) buffer_print(&created->host, "%s", socket->peer.host);
    transport_describe(&created->transport, socket);
    transport_attach(socket, &while_connecting, created);
    return &created->transport;
}

void threaded_take_message(const io_message *message) {
    threaded_transport *self = CONTAINER_OF(message->connection, threaded_transport, connection);
    if (message->kind == IO_HAS_WRITTEN) {
        segments_clear(&self->transport.held_values);
        return;
    }
    if (self->is_closed) {
        if (message->kind == IO_CLOSED) destroy(self);
        return;
    }
    switch (message->kind) {
    case IO_INPUT: take_input(self, message); break;
    case IO_STALLED: become_congested(self); break;
    case IO_WRITABLE: become_writable(self); break;
    default: note_failure(self, self->connection.end_reason.data); break;
    }
}

void threaded_serve_due(threaded_transports *all) {
    list_node due;
    list_take_all(&due, &all->due);
    for (threaded_transport *each; (each = list_first(&due, threaded_transport, in_due));) {
        list_remove(&each->in_due);
        if (each->socket && !each->end_reason) {
            move_to_thread(each);
            if (!each->transport.congested) become_writable(each);
        } else {
            /* A socket that could not be moved will never be writable, and a client is kept until it is. */
            if (each->socket && !each->transport.is_connecting) each->transport.congested = false;
            deliver_unread(each);
        }
    }
}
