#include "server/clients/blocking.h"

#include "common/number.h"
#include "server/clients/clients.h"

static client **heap_of(const blocking *blocking) { return BUFFER_ITEMS(&blocking->heap, client *); }

static void put(blocking *blocking, size_t index, client *client) {
    heap_of(blocking)[index] = client;
    client->wait.heap_index = index;
}

/* Puts the client into the heap's gap at this index, or wherever the gap has to move for it. */
static void sift(blocking *blocking, size_t gap, client *client) {
    struct client **heap = heap_of(blocking);
    size_t count = blocking_count(blocking);
    for (; gap && heap[(gap - 1) / 2]->wait.until_ms > client->wait.until_ms; gap = (gap - 1) / 2)
        put(blocking, gap, heap[(gap - 1) / 2]);
    for (size_t child; (child = 2 * gap + 1) < count; gap = child) {
        if (child + 1 < count && heap[child + 1]->wait.until_ms < heap[child]->wait.until_ms) child++;
        if (heap[child]->wait.until_ms >= client->wait.until_ms) break;
        put(blocking, gap, heap[child]);
    }
    put(blocking, gap, client);
}

void blocking_begin(client *client, const wait_kind *kind, void *context, int64_t timeout_ms) {
    blocking *blocking = &client->clients->blocking;
    /* The current millisecond is partly gone, and does not count. */
    int64_t until_ms = timeout_ms ? saturating_add(client->clients->host.clock->local_ms + 1, timeout_ms) : NEVER;
    client->wait = (wait){kind, context, until_ms};
    BUFFER_PUSH(&blocking->heap, struct client *);
    sift(blocking, blocking_count(blocking) - 1, client);
}

void blocking_end(client *client) {
    if (!client->wait.kind) return;
    blocking *blocking = &client->clients->blocking;
    struct client *last = heap_of(blocking)[blocking_count(blocking) - 1];
    blocking->heap.length -= sizeof(struct client *);
    if (last != client) sift(blocking, client->wait.heap_index, last);

    client->wait.kind->release(client);
    client->wait = (wait){0};
    client->active_ms = client->clients->host.clock->local_ms;
    client_wake(client);
}

void blocking_interrupt(client *client, const char *error) {
    session *session = &client->session;
    if (session->reply_mode == REPLY_SKIP_NEXT)
        session->reply_mode = REPLY_ON;
    else if (session->reply_mode == REPLY_ON && error)
        reply_error(&session->reply, "%s", error);
    else if (session->reply_mode == REPLY_ON)
        client->wait.kind->time_out(client);
    blocking_end(client);
}

int64_t blocking_next_ms(const blocking *blocking) {
    return blocking_count(blocking) ? heap_of(blocking)[0]->wait.until_ms : NEVER;
}

void blocking_time_out(clients *clients) {
    while (blocking_next_ms(&clients->blocking) <= clients->host.clock->local_ms)
        blocking_interrupt(heap_of(&clients->blocking)[0], NULL);
}
