/* One client's life: creation, flow control, writing, and closing. */
#include "server/clients/client.h"

#include "server/clients/clients.h"
#include "server/dispatch/transaction.h"

enum {
    REPLY_WINDOW_BYTES = 256 * KIB, /* a client with this much unsent waits until it has read some */
    SHORT_WINDOW_BYTES = 4 * KIB,   /* the same while buffers are short */
};

static void writable(void *owner) { client_touch(owner); }

static void ended(void *owner, const char *reason) {
    (void)reason;
    client *client = owner;
    client->input.has_ended = true;
    if (client->wait.kind && client->wait.kind->pass_end_on) client->wait.kind->pass_end_on(client);
    client_touch(client);
}

static const transport_handler handler = {input_reserve, input_received, writable, ended, input_parsed};

client *client_create(clients *clients, transport *transport) {
    meter *meter = clients->host.meter;
    int64_t now_ms = clients->host.clock->local_ms;
    client *created = memory_allocate(meter, sizeof *created);
    *created = (client){
        .clients = clients,
        .transport = transport,
        .output.queue.items.meter = meter,
        .use.over_soft_limit_ms = NEVER,
        .id = clients_assign_id(clients, transport),
        .name.meter = meter,
        .library_name.meter = meter,
        .library_version.meter = meter,
        .active_ms = now_ms,
        .wrote_ms = now_ms,
    };
    input_init(&created->input, meter, now_ms);
    session_init(&created->session, meter);
    created->session.reply.takes_blobs = true;
    created->session.may_grow_reply = buffers_admit_reply;
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++) subscriber_init(&created->subscriptions[kind]);
    list_init(&created->redirected);
    access_reset_client(created);
    *(client **)dictionary_add(&clients->by_id, client_id_bytes(&created->id)) = created;
    list_append(&clients->all, &created->in_all);
    list_append(&clients->cron_order, &created->in_cron_order);
    clients->count++;
    transport_attach(transport, &handler, created);
    return created;
}

void client_clear_modes(client *client) {
    blocking_end(client);
    pubsub_leave_all(client);
    tracking_stop(client);
    list_remove(&client->in_monitors);
}

void client_destroy(client *client) {
    clients *clients = client->clients;
    if (client->routing.channel) clients->routing->forget(client);
    client_clear_modes(client);
    tracking_break_redirects(client);
    transaction_reset(clients->host.dispatcher, &client->session);
    if (client->transport) transport_close(client->transport);
    dictionary_remove(&clients->by_id, dictionary_find(&clients->by_id, client_id_bytes(&client->id)));
    list_remove(&client->in_all);
    list_remove(&client->in_cron_order);
    list_remove(&client->in_ready);
    list_remove(&client->in_touched);
    list_remove(&client->deferral.in_deferred);
    list_remove(&client->fresh.deferral.in_deferred);
    list_remove(&client->use.in_lagging);
    clients->count--;
    input_free(&client->input);
    output_drop(&client->output, &client->session.reply);

    buffer *buffers[] = {&client->name, &client->library_name, &client->library_version};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    memory_free(clients->host.meter, client, sizeof *client);
}

/* Many clients write a whole pipeline before they read any of it. Holding their commands back would only pile those up
 * instead, so they run for as long as the unsent replies are smaller than the unread requests. */
bool client_may_run(const client *client) {
    if (client->state != CLIENT_OPEN || client->wait.kind) return false;
    size_t unsent = client_unsent_bytes(client), unread = client->input.unread.length;
    if (client->output.queue.bytes) unsent = MAX(unsent, buffers_huge_reply_bytes(client));
    if (unsent < SHORT_WINDOW_BYTES) return true;
    const clients *clients = client->clients;
    if (session_needs_auth(clients->host.dispatcher, &client->session)) return false;
    if (unsent < REPLY_WINDOW_BYTES && !buffers_are_short(clients)) return true;
    return unsent < unread + client->input.request_bytes + command_queue_bytes(&client->session.transaction.queue) ||
           unread >= (size_t)clients->host.options->input_limit_bytes;
}

void client_touch(client *client) { list_append(&client->clients->touched, &client->in_touched); }

void client_wake(client *client) {
    client_touch(client);
    if (!client->input.is_exhausted && client_may_run(client)) list_append(&client->clients->ready, &client->in_ready);
}

void client_kill(client *client, const char *reason) {
    if (client->state != CLIENT_IS_KILLED && reason)
        log_write(client->clients->host.logger, LOG_WARNING, "Closing client %" PRIu64 " at %s: %s", client->id,
                  endpoint_named(&client->transport->peer).text, reason);
    client->state = CLIENT_IS_KILLED;
    client_touch(client);
}

void client_close_by_command(client *client) {
    if (client == client->clients->running) {
        client->state = CLIENT_QUITS;
        return;
    }
    client_kill(client, NULL);
    client_clear_modes(client);
}

void client_write(client *client) {
    clients *clients = client->clients;
    reply *reply = &client->session.reply;
    uint64_t released = MIN(deferral_released(&client->deferral), deferral_released(&client->fresh.deferral));
    if (!client->transport->congested) client->wrote_ms = clients->host.clock->local_ms;
    clients->counters.output_bytes +=
        output_write(&client->output, reply, client_account(client), client->transport, released);
    if (!reply->bytes.length) clients_return_reply_buffer(clients, &reply->bytes);
    if (client_unsent_bytes(client) < REPLY_WINDOW_BYTES) list_remove(&client->use.in_lagging);
}

reply *client_push(client *client) {
    clients *clients = client->clients;
    reply *reply = &client->session.reply;
    buffers_check_output(client);
    buffers_review(clients);
    if (client->state != CLIENT_OPEN) return NULL;
    if (reply->bytes.length >= SEAL_BEFORE_APPEND_BYTES && !client->is_running)
        output_seal(&client->output, reply, client_account(client));
    if (client_unsent_bytes(client) >= REPLY_WINDOW_BYTES)
        list_append(&clients->limits.lagging, &client->use.in_lagging);
    client_touch(client);
    return reply;
}

/* A replication link can take over only plain bytes: no shared values, and no deferred replies. */
static bool can_upgrade(const client *client) {
    return client->state == CLIENT_UPGRADES && !client->deferral.count && !client->fresh.deferral.count &&
           client_unsent_bytes(client) == client->session.reply.bytes.length;
}

static void upgrade(client *client) {
    const clients_host *host = &client->clients->host;
    client->transport->user = client->session.user;
    input_set_parsing(client, false);
    routing_hooks *routing = client->clients->routing;
    slice unsent = buffer_slice(&client->session.reply.bytes);
    if (client->routing.becomes_link)
        routing->adopt_link(routing, client->transport, unsent, client->input.unread);
    else
        host->adopt_link(host->context, client->transport, unsent, client->input.unread);
    client->transport = NULL;
}

/* A client that has only stopped sending still gets the replies to what it sent. */
static bool is_finished(const client *client) {
    if (client->state == CLIENT_IS_KILLED) return true;
    bool waits_in_vain = client->wait.kind && !client->wait.kind->outlasts_input;
    if (client->input.has_ended && waits_in_vain) return true;
    if (client->routing.unanswered || (client->input.has_ended && client->wait.kind && client->state == CLIENT_OPEN))
        return false;
    bool is_done = client->state == CLIENT_QUITS || (client->input.has_ended && client->input.is_exhausted);
    return is_done && !client_unsent_bytes(client) && transport_is_flushed(client->transport);
}

void client_end_turn(client *client) {
    buffers_check_output(client);
    if (!can_upgrade(client)) client_write(client);
    if (can_upgrade(client)) upgrade(client);
    if (!client->transport || is_finished(client)) {
        client_destroy(client);
        return;
    }
    client->commands_this_turn = 0;
    input_end_turn(client);
    if (!client->input.is_exhausted && client_may_run(client)) list_append(&client->clients->ready, &client->in_ready);
}
