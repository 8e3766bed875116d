#include "server/daemon/page_client.h"

#include "server/clients/client.h"
#include "server/node/node.h"

/* It is freed once both the node and its opener have closed it. */
struct page_client {
    transport transport;
    buffer unsent, commands, replies;
    page_outcome outcome;
    bool is_signed_in, is_closed_by_node;
    int64_t *due_us; /* NULL once its opener has closed it */
};

void page_command_add(buffer *commands, const slice *words, size_t count) {
    buffer_print(commands, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++) {
        buffer_print(commands, "$%zu\r\n", words[i].length);
        buffer_append(commands, words[i]);
        buffer_append(commands, SLICE("\r\n"));
    }
}

static void conclude(page_client *page, page_outcome outcome, slice error) {
    page->outcome = outcome;
    buffer_clear(&page->replies);
    buffer_append(&page->replies, error);
}

static size_t take_replies(transport *transport, slice bytes) {
    page_client *page = (page_client *)transport;
    if (!page->due_us || page->outcome != PAGE_WAITS) return bytes.length;
    *page->due_us = 0;
    if (page->replies.length + bytes.length > PAGE_REPLIES_LIMIT_BYTES)
        conclude(page, PAGE_FAILED, SLICE("-ERR the answer is over 1 MB, so ask with another client\r\n"));
    else
        buffer_append(&page->replies, bytes);
    return bytes.length;
}

static void set_reading(transport *transport, bool reading) { (void)transport, (void)reading; }

static void destroy(page_client *page) {
    buffer_free(&page->unsent);
    buffer_free(&page->commands);
    buffer_free(&page->replies);
    memory_free(NULL, page, sizeof *page);
}

static void close_for_node(transport *transport) {
    page_client *page = (page_client *)transport;
    page->is_closed_by_node = true;
    if (page->due_us)
        *page->due_us = 0;
    else
        destroy(page);
}

static const transport_operations operations = {take_replies, set_reading, close_for_node};

page_client *page_client_open(node *node, const page_request *request, int64_t *due_us) {
    page_client *page = memory_allocate_zeroed(NULL, sizeof *page);
    page->transport = (transport){&operations, .is_local = request->is_local, .peer = request->peer, .descriptor = -1};
    page->due_us = due_us;
    *due_us = 0;
    page_command_add(&page->unsent, (slice[]){SLICE("AUTH"), request->user, request->password}, 3);
    page_command_add(&page->commands, (slice[]){SLICE("HELLO"), SLICE("3")}, 2);
    buffer_append(&page->commands, request->commands);
    page_command_add(&page->commands, (slice[]){SLICE("QUIT")}, 1);
    node_accept(node, &page->transport);
    return page;
}

static bool replies_end_with(const page_client *page, slice end) {
    slice replies = buffer_slice(&page->replies);
    return replies.length >= end.length && slice_equals(slice_after(replies, replies.length - end.length), end);
}

static void finish_signing_in(page_client *page) {
    const client *client = page->transport.owner;
    if (!slice_equals(buffer_slice(&page->replies), SLICE("+OK\r\n"))) {
        page->outcome = PAGE_NOT_SIGNED_IN;
    } else if (!client->session.gave_password) {
        conclude(page, PAGE_NOT_SIGNED_IN,
                 SLICE("-NOPASS This user has no password, so the page shows it no key names.\r\n"));
    } else {
        page->is_signed_in = true;
        buffer_clear(&page->replies);
        buffer_append(&page->unsent, buffer_slice(&page->commands));
    }
}

static void send_some(page_client *page) {
    const transport *transport = &page->transport;
    size_t capacity;
    char *room = transport->handler->reserve(transport->owner, &capacity);
    *page->due_us = 0; /* so that the loop does not sleep before the node's turn */
    if (!capacity) return;
    slice part = slice_first(buffer_slice(&page->unsent), capacity);
    slice_copy(room, part);
    transport->handler->received(transport->owner, part.length);
    buffer_remove_first(&page->unsent, part.length);
}

page_outcome page_client_advance(page_client *page) {
    if (page->outcome != PAGE_WAITS) return page->outcome;
    if (!page->is_closed_by_node) {
        if (!page->is_signed_in && replies_end_with(page, SLICE("\r\n"))) finish_signing_in(page);
        if (page->outcome == PAGE_WAITS && page->unsent.length) send_some(page);
    } else if (page->is_signed_in && replies_end_with(page, SLICE("+OK\r\n"))) {
        page->outcome = PAGE_ANSWERED;
    } else if (!page->is_signed_in && page->replies.length && page->replies.data[0] == '-') {
        page->outcome = PAGE_FAILED; /* by protected mode or maxclients, as the reply says */
    } else {
        conclude(page, PAGE_FAILED, SLICE("-ERR the node closed the page's connection\r\n"));
    }
    return page->outcome;
}

slice page_client_replies(const page_client *page) { return buffer_slice(&page->replies); }

void page_client_close(page_client *page) {
    page->due_us = NULL;
    if (page->is_closed_by_node)
        destroy(page);
    else
        client_kill(page->transport.owner, NULL);
}
