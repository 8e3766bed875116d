/* An I/O thread's loop, and the command thread's ways to reach it. */
#include "server/daemon/io_thread.h"

#include <pthread.h>

#include "common/invariant.h"
#include "proto/request_index.h"
#include "server/daemon/socket.h"

enum { LONGEST_PIECE_BYTES = 64 * KIB, PIECES_PER_RING = 8 };

/* A poll with so many reads is followed by up to so many more, before the command thread is woken. */
enum { BUSY_POLL_READS = 8, EXTRA_POLLS = 2 };

static size_t longest_message_bytes(const io_thread *thread) { return sizeof(io_message) + 2 * thread->piece_bytes; }

/* Where the next message to the command thread goes, or NULL if the outbox is full. */
static io_message *reserve_message(io_thread *thread) {
    return ring_reserve(&thread->outbox, longest_message_bytes(thread));
}

static void make_due(io_connection *connection) {
    list_remove(&connection->in_due);
    list_append(&connection->thread->due, &connection->in_due);
}

static void report(io_connection *connection, io_message_kind kind) {
    connection->unreported |= 1U << kind;
    make_due(connection);
}

/* The stream's callbacks */

static char *reserve(void *owner, size_t *capacity) {
    io_connection *connection = owner;
    io_message *message = connection->end_reason.data ? NULL : reserve_message(connection->thread);
    size_t allowed_bytes = connection->read_limit_bytes - connection->read_bytes;
    *capacity = message ? MIN(allowed_bytes, connection->thread->piece_bytes) : 0;
    if (*capacity) return message->payload;
    make_due(connection);
    return NULL;
}

static void received(void *owner, size_t count) {
    io_connection *connection = owner;
    io_thread *thread = connection->thread;
    if (!count) return;
    io_message *message = ring_at(&thread->outbox, thread->outbox.written);
    size_t index_bytes = 0;
    if (atomic_load_explicit(&connection->parses, memory_order_relaxed))
        index_bytes = request_index_build(&thread->parser, (slice){message->payload, count},
                                          message->payload + ring_aligned(count), thread->piece_bytes);
    *message = (io_message){connection, IO_INPUT, count, index_bytes};
    ring_add(&thread->outbox, sizeof *message + ring_aligned(count) + index_bytes);
    connection->read_bytes += count;
    thread->read_count++;
}

static void writable(void *owner) { make_due(owner); }

static void ended(void *owner, const char *reason) {
    io_connection *connection = owner;
    if (connection->end_reason.data) {
        make_due(connection);
        return;
    }
    buffer_print(&connection->end_reason, "%s", reason);
    report(connection, IO_ENDED);
}

static const transport_handler handler = {reserve, received, writable, ended};

/* Connections that are due */

/* Returns how many bytes the stream took. A connection that could not be opened discards them, like one that broke. */
static size_t write_to_stream(io_connection *connection, slice bytes) {
    return connection->stream ? transport_write(connection->stream, bytes) : bytes.length;
}

static size_t write_and_count(io_connection *connection, slice bytes) {
    size_t written = write_to_stream(connection, bytes);
    uint64_t sent_bytes = atomic_load_explicit(&connection->sent_bytes, memory_order_relaxed);
    atomic_store_explicit(&connection->sent_bytes, sent_bytes + written, memory_order_relaxed);
    return written;
}

static void write_unsent(io_connection *connection) {
    buffer *unsent = &connection->unsent;
    size_t written = write_and_count(connection, buffer_slice(unsent));
    if (written) *connection->thread->all_unsent_bytes -= written;
    buffer_remove_first(unsent, written);
    if (unsent->length) return;
    buffer_free(unsent);
    if (!connection->owes_writable || (connection->stream && connection->stream->congested)) return;
    connection->owes_writable = false;
    connection->unreported |= 1U << IO_WRITABLE;
}

/* After IO_CLOSED has been published, the connection may be freed at any moment. Publishing comes later than this. */
static void serve(io_thread *thread, io_connection *connection) {
    write_unsent(connection);
    for (io_message *message; connection->unreported && (message = reserve_message(thread));) {
        *message = (io_message){connection, __builtin_ctz(connection->unreported)};
        ring_add(&thread->outbox, sizeof *message);
        connection->unreported &= connection->unreported - 1;
    }
    bool may_read =
        connection->stream && !connection->end_reason.data && connection->read_bytes < connection->read_limit_bytes;
    bool is_reading = may_read && reserve_message(thread);
    if (connection->unreported || is_reading != may_read) list_append(&thread->waiting, &connection->in_due);
    if (connection->stream && is_reading != connection->is_reading)
        transport_set_reading(connection->stream, is_reading);
    connection->is_reading = is_reading;
}

static bool can_serve_waiting(io_thread *thread) { return !list_is_empty(&thread->waiting) && reserve_message(thread); }

static void serve_due(io_thread *thread) {
    if (can_serve_waiting(thread)) list_append_all(&thread->due, &thread->waiting);
    for (io_connection *each; (each = list_first(&thread->due, io_connection, in_due));) {
        list_remove(&each->in_due);
        serve(thread, each);
    }
    bool needs_room = !list_is_empty(&thread->waiting);
    if (needs_room != thread->needs_room) thread->needs_room = needs_room;
    tls_count_memory(thread->tls);
    if (ring_publish(&thread->outbox)) wakeup_send(thread->command_wakeup);
}

/* The command thread's messages */

static void open_connection(io_thread *thread, io_connection *connection, const char *host) {
    connection->thread = thread;
    transport *stream = socket_open(&thread->loop, connection->descriptor, connection->is_tcp);
    if (stream && connection->security == CONNECTS_WITH_TLS && !tls_can_connect(thread->tls)) {
        transport_close(stream);
        ended(connection, "TLS has been turned off");
    } else if (stream) {
        connection->stream = connection->security == ACCEPTS_TLS         ? tls_accept(thread->tls, stream)
                             : connection->security == CONNECTS_WITH_TLS ? tls_connect(thread->tls, stream, host)
                                                                         : stream;
        connection->is_reading = true;
        transport_attach(connection->stream, &handler, connection);
    } else {
        ended(connection, "the socket cannot be watched");
    }
}

static void write_connection(io_connection *connection, slice bytes) {
    if (!connection->unsent.length) {
        bytes = slice_after(bytes, write_and_count(connection, bytes));
        if (!bytes.length) return;
        report(connection, IO_STALLED);
    }
    *connection->thread->all_unsent_bytes += bytes.length;
    buffer_append(&connection->unsent, bytes);
    buffer_shrink(&connection->unsent); /* the command thread charges for the length */
}

static void write_in_place(io_connection *connection, const slice *bytes) {
    connection->in_place_bytes = connection->unsent.length ? 0 : write_to_stream(connection, *bytes);
    report(connection, IO_HAS_WRITTEN);
}

static void close_connection(io_connection *connection) {
    if (connection->stream) transport_close(connection->stream);
    connection->stream = NULL;
    report(connection, IO_CLOSED);
}

static void carry_out(io_thread *thread, const io_message *message) {
    io_connection *connection = message->connection;
    switch (message->kind) {
    case IO_OPEN: open_connection(thread, connection, message->payload); break;
    case IO_WRITE: write_connection(connection, (slice){message->payload, message->length}); break;
    case IO_WRITE_IN_PLACE: write_in_place(connection, (const void *)message->payload); break;
    case IO_ALLOW_READING:
        connection->read_limit_bytes += message->extra_bytes;
        make_due(connection);
        break;
    case IO_AWAIT_WRITABLE:
        connection->owes_writable = true;
        make_due(connection);
        break;
    case IO_CLOSE: close_connection(connection); break;
    default: break;
    }
}

/* Returns the kind of the last message, which tells whether the command thread waits. */
static io_message_kind take_messages(io_thread *thread) {
    io_message_kind last = IO_WRITE;
    ring *inbox = &thread->inbox;
    for (size_t position = inbox->released, end = inbox->published; position != end;) {
        const io_message *message = ring_at(inbox, position);
        carry_out(thread, message);
        last = message->kind;
        position += ring_aligned(sizeof *message + message->length);
        atomic_store_explicit(&inbox->released, position, memory_order_release);
    }
    serve_due(thread);
    return last;
}

/* Waking the command thread costs it as much as some tens of requests do. If it sleeps while this thread is busy, more
 * requests have probably come during the reads, and they would have to be read before any reply is written. */
static void poll_sockets(io_thread *thread, uv_run_mode mode) {
    for (int left = EXTRA_POLLS;; left--, mode = UV_RUN_NOWAIT) {
        thread->read_count = 0;
        uv_run(&thread->loop, mode);
        wakeup_disarm(&thread->wakeup);
        if (!left || thread->read_count < BUSY_POLL_READS || !thread->command_wakeup->is_armed) return;
        if (ring_has_messages(&thread->inbox)) return;
    }
}

static _Noreturn void run(void *argument) {
    io_thread *thread = argument;
    pthread_setname_np(pthread_self(), "lapsed-io");
    uv_sem_wait(&thread->may_run);
    for (;;) {
        io_message_kind last = take_messages(thread);
        if (last == IO_SYNC || last == IO_PARK) uv_sem_post(&thread->has_caught_up);
        if (last == IO_PARK) uv_sem_wait(&thread->may_run);
        wakeup_arm(&thread->wakeup);
        bool has_work = ring_has_messages(&thread->inbox) || can_serve_waiting(thread);
        if (has_work) wakeup_disarm(&thread->wakeup);
        poll_sockets(thread, has_work ? UV_RUN_NOWAIT : UV_RUN_ONCE);
        serve_due(thread);
    }
}

/* For the command thread */

int io_thread_start(io_thread *thread, size_t ring_bytes, meter *meter, wakeup *command_wakeup,
                    _Atomic size_t *all_unsent_bytes) {
    thread->piece_bytes = MIN(ring_bytes / PIECES_PER_RING, LONGEST_PIECE_BYTES);
    thread->command_wakeup = command_wakeup;
    thread->all_unsent_bytes = all_unsent_bytes;
    thread->is_parked = true;
    ring_init(&thread->inbox, ring_bytes, longest_message_bytes(thread), meter);
    ring_init(&thread->outbox, ring_bytes, longest_message_bytes(thread), meter);
    list_init(&thread->due);
    list_init(&thread->waiting);
    INVARIANT(uv_sem_init(&thread->has_caught_up, 0) == 0 && uv_sem_init(&thread->may_run, 0) == 0);
    int status = uv_loop_init(&thread->loop);
    if (!status) status = wakeup_init(&thread->wakeup, &thread->loop);
    if (status) return status;
    thread->tls = tls_create(&thread->loop, &thread->tls_options, &thread->logger);
    return uv_thread_create(&(uv_thread_t){0}, run, thread);
}

static io_message *add(ring *inbox, io_message_kind kind, io_connection *connection, size_t length) {
    io_message *added = ring_at(inbox, inbox->written);
    *added = (io_message){connection, kind, length};
    ring_add(inbox, sizeof *added + length);
    return added;
}

/* It leaves room for one more header, so that IO_SYNC and IO_PARK always fit. */
io_message *io_thread_add(io_thread *thread, io_message_kind kind, io_connection *connection, size_t length) {
    while (!ring_reserve(&thread->inbox, 2 * sizeof(io_message) + length)) io_thread_sync(thread);
    return add(&thread->inbox, kind, connection, length);
}

void io_thread_flush(io_thread *thread) {
    if (!ring_publish(&thread->inbox)) return;
    if (thread->is_parked)
        take_messages(thread);
    else
        wakeup_send(&thread->wakeup);
}

static void await(io_thread *thread, io_message_kind kind) {
    if (!thread->is_parked) add(&thread->inbox, kind, NULL, 0);
    io_thread_flush(thread);
    if (!thread->is_parked) uv_sem_wait(&thread->has_caught_up);
}

void io_thread_sync(io_thread *thread) { await(thread, IO_SYNC); }

void io_thread_set_parked(io_thread *thread, bool is_parked) {
    if (is_parked)
        await(thread, IO_PARK);
    else if (thread->is_parked)
        uv_sem_post(&thread->may_run);
    thread->is_parked = is_parked;
}

void io_thread_poll(io_thread *thread) {
    uv_run(&thread->loop, UV_RUN_NOWAIT);
    serve_due(thread);
}

/* libuv's timeout is also 0 while it has changes that epoll has not been told of. */
int64_t io_thread_wait_ms(io_thread *thread) {
    uv_update_time(&thread->loop);
    int timeout_ms = can_serve_waiting(thread) ? 0 : uv_backend_timeout(&thread->loop);
    return timeout_ms < 0 ? NEVER : timeout_ms;
}

void io_thread_receive(io_thread *thread, void (*take)(const io_message *message)) {
    ring *outbox = &thread->outbox;
    size_t position = outbox->released, end = outbox->published;
    if (position == end) return;
    while (position != end) {
        const io_message *message = ring_at(outbox, position);
        position += sizeof *message + ring_aligned(message->length) + ring_aligned(message->extra_bytes);
        take(message);
    }
    outbox->released = position;
    if (thread->needs_room) wakeup_send(&thread->wakeup);
}
