/* A client at one end of a wire. It takes commands as lines, and shows replies as text. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/list.h"
#include "common/net/transport.h"
#include "common/random.h"

typedef struct caller {
    list_node node;
    transport *transport;
    buffer input, output, shown;
    generator generator;
    bool has_ended;
    bool sends_text; /* #5000 then stands for random words, which shrink */
} caller;

caller *caller_create(transport *transport, uint64_t seed);
void caller_destroy(caller *caller);

/* Queues a command. Its words are quoted as in an inline one, and a word such as #5000 stands for 5000 random bytes. */
void caller_queue(caller *caller, slice line);

/* Returns whether it wrote anything. */
bool caller_flush(caller *caller);

/* The next reply if it has come whole, or else NULL: `OK`, `12`, `(nil)`, `-ERR why`, `[one, two]`, or a string's
 * bytes. It lies in `shown` until the next call. */
const char *caller_take_reply(caller *caller);
