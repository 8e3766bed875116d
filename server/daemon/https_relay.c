#include "server/daemon/https_relay.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 16 * KIB, UNPASSED_LIMIT_BYTES = 64 * KIB };

static char *reserve(void *owner, size_t *capacity) {
    *capacity = READ_BYTES;
    return buffer_reserve(&((https_relay *)owner)->request, READ_BYTES);
}

/* What is dropped here lies beyond the longest request that the library accepts. */
static void received(void *owner, size_t count) {
    https_relay *relay = owner;
    relay->request.length = MIN(relay->request.length + count, UNPASSED_LIMIT_BYTES);
    *relay->due_us = 0;
}

static void writable(void *owner) { *((https_relay *)owner)->due_us = 0; }

static void ended(void *owner, const char *reason) {
    (void)reason;
    https_relay *relay = owner;
    relay->has_browser_ended = true;
    *relay->due_us = 0;
}

static const transport_handler handler = {reserve, received, writable, ended};

https_relay *https_relay_open(transport *browser, int socket, int64_t *due_us) {
    https_relay *relay = memory_allocate_zeroed(NULL, sizeof *relay);
    relay->browser = browser;
    relay->socket = socket;
    relay->due_us = due_us;
    transport_attach(browser, &handler, relay);
    return relay;
}

/* The pair has room for any request, so a short write means that the rest is not wanted. */
void https_relay_pass_request(https_relay *relay) {
    slice bytes = buffer_slice(&relay->request);
    bool is_passed = !bytes.length || send(relay->socket, bytes.data, bytes.length, 0) == (ssize_t)bytes.length;
    buffer_free(&relay->request);
    if (is_passed && !relay->has_browser_ended) return;
    shutdown(relay->socket, SHUT_WR);
    if (!relay->has_browser_ended) transport_set_reading(relay->browser, false);
}

bool https_relay_pass_response(https_relay *relay) {
    buffer *response = &relay->response;
    for (;;) {
        if (response->length) buffer_remove_first(response, transport_write(relay->browser, buffer_slice(response)));
        if (response->length) return true;
        ssize_t count = recv(relay->socket, buffer_reserve(response, READ_BYTES), READ_BYTES, 0);
        if (count < 0 && errno == EAGAIN) return true;
        if (count <= 0) return relay->has_response && !transport_is_flushed(relay->browser);
        response->length = (size_t)count;
        relay->has_response = true;
    }
}

void https_relay_close(https_relay *relay) {
    list_remove(&relay->node);
    transport_close(relay->browser);
    close(relay->socket);
    buffer_free(&relay->request);
    buffer_free(&relay->response);
    memory_free(NULL, relay, sizeof *relay);
}
