/* Blocks and unblocks clients, and runs their timeouts. */
#include "server/clients/blocking.h"

#include "common/number.h"
#include "server/clients/clients.h"

void blocking_begin(client *client, const wait_kind *kind, void *context, int64_t timeout_ms) {
    /* The current millisecond is partly gone, and does not count. */
    int64_t until_ms = timeout_ms ? saturating_add(client->clients->host.clock->local_ms + 1, timeout_ms) : NEVER;
    client->wait = (wait){kind, context};
    timers_set(&client->clients->timeouts, &client->wait.timeout, until_ms);
}

client *blocking_begin_call(const call *call, const wait_kind *kind, void *context, int64_t timeout_ms) {
    if (call->is_skipped) call->session->reply_mode = REPLY_SKIP_NEXT;
    if (timeout_ms) timeout_ms = MAX(1, timeout_ms - client_of(call)->routing.waited_ms);
    blocking_begin(client_of(call), kind, context, timeout_ms);
    return client_of(call);
}

reply *blocking_take_reply(client *client) {
    session *session = &client->session;
    if (session->reply_mode == REPLY_ON) return &session->reply;
    if (session->reply_mode == REPLY_SKIP_NEXT) session->reply_mode = REPLY_ON;
    return NULL;
}

void blocking_end(client *client) {
    if (!client->wait.kind) return;
    timers_cancel(&client->clients->timeouts, &client->wait.timeout);
    list_remove(&client->wait.node);
    if (client->wait.kind->release) client->wait.kind->release(client);
    client->wait = (wait){0};
    client->active_ms = client->clients->host.clock->local_ms;
    client_wake(client);
}

void blocking_interrupt(client *client, const char *error) {
    reply *reply = blocking_take_reply(client);
    if (reply && error)
        reply_error(reply, "%s", error);
    else if (reply)
        client->wait.kind->time_out(client);
    blocking_end(client);
}

bool blocking_unblock(client *client, bool with_error) {
    const wait_kind *kind = client->wait.kind;
    if (!kind || !(kind->time_out || kind->pass_unblock_on)) return false;
    if (kind->pass_unblock_on)
        kind->pass_unblock_on(client, with_error);
    else
        blocking_interrupt(client, with_error ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : NULL);
    return true;
}

void blocking_repeat(client *client) {
    buffer request = {0};
    client->routing.waited_ms = client->wait.kind->write_request(client, &request);
    input_put_back(client, buffer_slice(&request));
    buffer_free(&request);
    blocking_end(client);
}

void blocking_time_out(clients *clients) {
    while (timers_next_ms(&clients->timeouts) <= clients->host.clock->local_ms)
        blocking_interrupt(CONTAINER_OF(timers_first(&clients->timeouts), client, wait.timeout), NULL);
}
