/* The bytes on their way to a client: first a queue of segments, and then the reply that commands write to.
 *
 * Usually the socket takes the whole reply at once, and the queue stays empty. A reply that is large, or that refers to
 * shared values, is sealed: its buffer joins the queue as it is. So what piles up is never moved or copied. */
#pragma once

#include "common/net/transport.h"
#include "proto/reply.h"

typedef struct output {
    segment_list queue;
    uint64_t sent_bytes; /* since the connection was opened; positions in the output count from there too */
    bool is_dropped;     /* bytes are missing, so no more may be sent */
} output;

enum {
    SEALED_REPLY_BYTES = 64 * KIB,        /* from this size on, a reply is sealed when it is written */
    SEAL_BEFORE_APPEND_BYTES = 256 * KIB, /* and from this size on, before more is added to it */
};

static inline size_t output_unsent_bytes(const output *output, const reply *reply) {
    return output->queue.bytes + reply_length(reply);
}

/* Moves the reply's contents to the queue. Neither this nor output_write may be called while a command holds a
 * reply_mark. */

void output_seal(output *output, reply *reply, memory_account *account);

/* Writes what the transport takes, up to position `until`, and returns how many bytes that was. */
size_t output_write(output *output, reply *reply, memory_account *account, transport *transport, uint64_t until);

/* Frees all that is unsent. */
void output_drop(output *output, reply *reply);
