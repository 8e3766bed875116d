/* Fresh reads, which see every write that was acknowledged before they were sent, and none that can still be lost.
 *
 * Such a read stays unread, as in a pause, until a round of replication/read_index.h has succeeded that began after the
 * read had arrived. It then runs on the node's own data, and its reply is held until that data is safe. A read that no
 * round serves in time gets an error. A reply that does not become safe cannot be taken back from among the others, so
 * its connection is closed, as for a write. */
#pragma once

#include "common/metric.h"
#include "server/clients/deferred_replies.h"
#include "server/dispatch/dispatcher.h"

struct read_index;

typedef enum read_mode { READS_BY_DEFAULT, READS_LOCAL, READS_FRESH } read_mode;

typedef struct fresh_reads {
    struct read_index *index; /* the node sets it */
    list_node waiting;        /* clients, longest first */
    list_node held;           /* clients whose replies wait */
    uint64_t restarts;        /* the stream's, which their offsets belong to */
    size_t gathered;          /* clients that have begun to wait since the last round began */
    int64_t gathering_ms;     /* when the first of them did */
    /* How many different clients have waited in the current window of a few milliseconds, and in the one before. */
    int64_t window;
    size_t readers, earlier_readers;
    uint64_t served, refused, rounds;
} fresh_reads;

/* A client's part. Positions count the bytes that it has sent. */
typedef struct fresh_client {
    read_mode mode;            /* set by LAPSE READS */
    bool was_on_primary;       /* its client takes the node for the primary, so it reads fresh by default */
    bool is_refused;           /* the request that is about to run */
    uint64_t decided_position; /* requests that end by here have had their round */
    const char *error;         /* what came of that round, or NULL */
    uint64_t restarts;         /* the stream's, at that round */
    int64_t window;            /* in which it was last counted as a reader */
    deferral deferral;
} fresh_client;

/* Their module is the fresh_reads. */
extern const metric fresh_read_metrics[];

/* The next two are only for a client that client_reads_fresh. */

/* Makes the client wait if its first request, of `length` bytes, needs a round. Returns whether it does. */
bool fresh_reads_hold(struct client *client, known_command *known, const slice *args, size_t count, size_t length);

/* Whether the call shows data, and is no write whose reply deferred_replies.h holds. Asked before it runs. */
bool fresh_reads_is_read(const call *call);

/* In place of dispatcher_handle, for such a call. */
void fresh_reads_run(call *call);

/* For a fresh client's write, whose reply also shows data: see read_index_note_write. */
void fresh_reads_note_write(struct clients *clients);

/* Before commands run: wakes the clients whose round has ended, or whose time is up. */
void fresh_reads_wake(struct clients *clients);

/* After commands have run, in place of read_index_send. */
int64_t fresh_reads_send(struct clients *clients);

/* At the end of the turn: releases the replies that are safe. Returns when a wait runs out, on the local clock. */
int64_t fresh_reads_release(struct clients *clients);

/* LAPSE READS. */
void fresh_reads_command(call *call);
