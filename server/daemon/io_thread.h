/* One I/O thread: a libuv loop with its share of the sockets, their TLS, and the parsing of their requests.
 *
 * It exchanges messages with the command thread over two rings. Bytes are copied in and out of those, except that it
 * reads large replies in place, while the command thread holds a reference for it. So it touches no blob's count, no
 * meter of the node and no option. It never waits for the command thread, which may therefore wait for it.
 *
 * While the thread is parked, all that is here belongs to the command thread, which runs the loop itself. */
#pragma once

#include "proto/request.h"
#include "server/daemon/ring.h"
#include "server/daemon/tls.h"
#include "server/daemon/wakeup.h"

/* An I/O thread's half of a connection. The command thread allocates it zeroed, fills in the first group of fields
 * before IO_OPEN, and frees it after IO_CLOSED. */
typedef struct io_connection {
    int descriptor;
    bool is_tcp;
    enum { WITHOUT_TLS, ACCEPTS_TLS, CONNECTS_WITH_TLS } security;

    _Atomic bool parses;         /* the command thread sets it */
    _Atomic uint64_t sent_bytes; /* the command thread reads it */
    size_t in_place_bytes;       /* how much of the slice was written; the command thread's after IO_HAS_WRITTEN */
    buffer end_reason;           /* a C string, which the command thread may read after IO_ENDED */

    /* The rest is the I/O thread's alone. */
    struct io_thread *thread;
    transport *stream;
    uint64_t read_bytes, read_limit_bytes;
    buffer unsent;
    bool is_reading, owes_writable;
    unsigned unreported; /* a bit for each io_message_kind that it has yet to send */
    list_node in_due;
} io_connection;

typedef enum io_message_kind {
    /* From the command thread. */
    IO_OPEN,           /* the payload is the host to check a TLS server's certificate for, as a C string */
    IO_WRITE,          /* the payload is to be written */
    IO_WRITE_IN_PLACE, /* the payload is a slice, of which it writes what the socket takes at once */
    IO_ALLOW_READING,  /* `extra_bytes` more may be read */
    IO_AWAIT_WRITABLE, /* asks for IO_WRITABLE */
    IO_CLOSE,
    IO_SYNC, /* without a connection: asks the thread to post `has_caught_up` */
    IO_PARK, /* the same, and then to wait for `may_run` */

    /* To the command thread. The last five are sent in this order. */
    IO_INPUT,       /* the payload has been read; after it, aligned, lie `extra_bytes` of a request index */
    IO_HAS_WRITTEN, /* it is done with the slice */
    IO_STALLED,     /* the socket is full, and the thread keeps the rest */
    IO_WRITABLE,    /* the socket has taken all, and takes more */
    IO_ENDED,
    IO_CLOSED, /* the last message about the connection */
} io_message_kind;

typedef struct io_message {
    io_connection *connection;
    uint32_t kind : 8, length : 24;
    uint32_t extra_bytes;
    char payload[];
} io_message;

typedef struct io_thread {
    /* Constant. */
    size_t piece_bytes; /* the longest payload, and the longest index */
    wakeup *command_wakeup;
    _Atomic size_t *all_unsent_bytes; /* the sum of `unsent` over the connections of all threads */

    ring inbox, outbox;
    wakeup wakeup;
    _Atomic bool needs_room; /* in the outbox */
    uv_sem_t has_caught_up, may_run;

    /* The command thread's. */
    cache_gap before_command;
    bool is_parked;
    size_t connection_count;

    /* Of the thread that runs the loop. */
    cache_gap before_loop;
    uv_loop_t loop;
    tls *tls;
    tls_options tls_options; /* a copy of the numbers; the texts are not valid */
    logger logger;           /* a copy */
    request_parser parser;
    size_t read_count; /* in the current poll */
    list_node due;     /* connections with something to write or to report, or whose reading is to start or stop */
    list_node waiting; /* those that need room in the outbox */
} io_thread;

/* All functions are for the command thread. */

/* Starts a zeroed thread, parked, with rings of this size. It lasts as long as the process. Returns 0 or a libuv error.
 */
int io_thread_start(io_thread *thread, size_t ring_bytes, meter *meter, wakeup *command_wakeup,
                    _Atomic size_t *all_unsent_bytes);

/* Adds a message, whose payload the caller fills in before any other call. If the inbox is full it waits for room. */
io_message *io_thread_add(io_thread *thread, io_message_kind kind, io_connection *connection, size_t length);

/* Hands over the messages that have been added. For a parked thread it carries them out. */
void io_thread_flush(io_thread *thread);

/* The same, and waits until they have been carried out. */
void io_thread_sync(io_thread *thread);

/* Parking includes io_thread_sync. */
void io_thread_set_parked(io_thread *thread, bool is_parked);

/* For a parked thread: polls its sockets without waiting. That is needed when the loop's descriptor is readable, and
 * after the milliseconds that io_thread_wait_ms returns, which may be NEVER. */
void io_thread_poll(io_thread *thread);
int64_t io_thread_wait_ms(io_thread *thread);

/* Passes the messages that the thread has sent to `take`, which may add messages. */
void io_thread_receive(io_thread *thread, void (*take)(const io_message *message));
