/* Clients that wait inside a command, and their timeouts. A client that waits runs nothing else. */
#pragma once

#include "common/buffer.h"
#include "common/list.h"
#include "server/commands/call.h"

struct client;
struct clients;

/* What a client can wait for. Whoever sees it happen replies, and calls blocking_end. */
typedef struct wait_kind {
    /* Replies that the time is up. */
    void (*time_out)(struct client *client);
    /* Lets go of the client, however the wait ended. */
    void (*release)(struct client *client);
} wait_kind;

typedef struct wait {
    const wait_kind *kind; /* NULL if the client does not wait */
    void *context;
    int64_t until_ms; /* on the local clock, or NEVER */
    size_t heap_index;

    /* These are for the kind to use. */
    list_node node;
    uint64_t offset;
    int64_t count;
} wait;

typedef struct blocking {
    buffer heap; /* client *, the earliest timeout first */
} blocking;

static inline void blocking_init(blocking *blocking, meter *meter) { blocking->heap = (buffer){.meter = meter}; }

static inline void blocking_free(blocking *blocking) { buffer_free(&blocking->heap); }

static inline size_t blocking_count(const blocking *blocking) { return BUFFER_COUNT(&blocking->heap, struct client *); }

/* A timeout of 0 is none. */
void blocking_begin(struct client *client, const wait_kind *kind, void *context, int64_t timeout_ms);

/* Lets the client go on, if it was waiting. */
void blocking_end(struct client *client);

/* Ends a wait with this error, or with NULL as if its time were up. */
void blocking_interrupt(struct client *client, const char *error);

void blocking_time_out(struct clients *clients);
int64_t blocking_next_ms(const blocking *blocking);
