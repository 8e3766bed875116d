/* The commands of a transaction, between MULTI and EXEC. Arguments are copied, except large ones that were read into
 * reference-counted blobs, which are shared. */
#pragma once

#include "common/containers/segments.h"

struct call;

typedef struct command_queue {
    buffer commands;
    segment_list arguments; /* the shared arguments; EXEC points `store.arguments` at them */
    size_t count;
} command_queue;

static inline command_queue command_queue_make(meter *meter) {
    return (command_queue){.commands.meter = meter, .arguments.items.meter = meter};
}

static inline size_t command_queue_bytes(const command_queue *queue) {
    return queue->commands.length + queue->arguments.bytes;
}

void command_queue_add(command_queue *queue, const struct call *call);

/* Makes the call for the command at `*offset`, which starts at 0, and moves past it. Returns false at the end. */
bool command_queue_next(const command_queue *queue, const struct call *exec, size_t *offset, struct call *next);

void command_queue_clear(command_queue *queue);
