#include "server/dispatch/command_queue.h"

#include "server/dispatch/dispatcher.h"

/* Holds a few commands, so that most transactions allocate once. */
enum { USUAL_QUEUE_BYTES = 512 };

/* The bytes of the copied arguments follow, padded to keep the next command aligned. */
typedef struct queued_command {
    known_command *known;
    size_t size, count;
    bool is_placed; /* copied arguments get their pointers only at EXEC, since a growing queue moves */
    slice args[];
} queued_command;

void command_queue_add(command_queue *queue, const call *call) {
    size_t size = sizeof(queued_command) + call->count * sizeof(slice);
    for (size_t i = 0; i < call->count; i++)
        if (!store_argument_blob(call->store, call->args[i])) size += call->args[i].length;
    size += -size % _Alignof(queued_command);

    if (!queue->count) buffer_reserve(&queue->commands, MAX(size, USUAL_QUEUE_BYTES));
    queued_command *queued = buffer_extend(&queue->commands, size);
    *queued = (queued_command){call->known, size, call->count};
    char *bytes = (char *)(queued->args + call->count);
    for (size_t i = 0; i < call->count; i++) {
        blob *shared = store_argument_blob(call->store, call->args[i]);
        queued->args[i] = (slice){shared ? call->args[i].data : NULL, call->args[i].length};
        if (shared)
            segments_append(&queue->arguments, (segment){shared, call->args[i]});
        else
            bytes = slice_copy(bytes, call->args[i]);
    }
    queue->count++;
}

bool command_queue_next(const command_queue *queue, const call *exec, size_t *offset, call *next) {
    if (*offset == queue->commands.length) return false;
    queued_command *queued = (queued_command *)(queue->commands.data + *offset);
    const char *bytes = (const char *)(queued->args + queued->count);
    for (size_t i = 0; i < queued->count && !queued->is_placed; i++) {
        if (queued->args[i].data) continue;
        queued->args[i].data = bytes;
        bytes += queued->args[i].length;
    }
    queued->is_placed = true;
    *offset += queued->size;
    call_init(next, exec->dispatcher, exec->session, queued->known, queued->args, queued->count, FROM_TRANSACTION);
    return true;
}

void command_queue_clear(command_queue *queue) {
    buffer_free(&queue->commands);
    segments_clear(&queue->arguments);
    queue->count = 0;
}
