#include "server/clients/client.h"

#include "server/clients/clients.h"
#include "server/commands/transaction.h"

/* The start of a request that is no longer than this moves back into the arena when more of it comes. */
enum { CARRIED_BYTES = 16 * KIB };

static const char *unread_end(const client *client) { return client->unread.data + client->unread.length; }

static bool arena_ends_with_unread(const client *client) {
    const buffer *arena = &client->clients->arena;
    return client->unread.length && !client->input.data && unread_end(client) == arena->data + arena->length;
}

static char *reserve_in_arena(client *client) {
    buffer *arena = &client->clients->arena;
    if (!arena_ends_with_unread(client)) {
        char *start = arena->data + arena->length;
        slice_copy(start, client->unread);
        arena->length += client->unread.length;
        client->unread.data = start;
        buffer_free(&client->input);
    }
    return arena->data + arena->length;
}

/* Makes the unread bytes the client's own, with room for more. */
static void keep_unread(client *client, size_t room) {
    buffer *input = &client->input;
    size_t length = client->unread.length;
    if (!input->data)
        buffer_append(input, client->unread);
    else if (input->length > 2 * length)
        buffer_remove_first(input, input->length - length);
    buffer_reserve(input, room);
    client->unread.data = input->data + input->length - length;
}

static bool is_stranger(const client *client) {
    return dispatcher_is_stranger(client->clients->host.dispatcher, &client->session);
}

/* A client whose requests cannot run is read ahead while there is memory, so that it can finish writing a pipeline. */
static bool may_read(client *client) {
    size_t length = client->unread.length;
    bool is_incomplete = client->awaits_input || length < client->progress.needed_bytes;
    if ((is_incomplete || client->session.transaction.is_open) && !admission_lets_read(client)) return false;
    if (is_incomplete || length < admission_read_bytes(client)) return true;
    if (is_stranger(client)) return false;
    return !client_may_run(client) && !list_is_linked(&client->claim.in_queue) && !admission_is_short(client) &&
           length < (size_t)client->clients->host.options->input_limit_bytes;
}

/* A client gets one read's worth in a turn, unless that is not even a whole request. The buffer for a large request
 * grows with what has come, never with what its header claims. */
static char *reserve(void *owner, size_t *capacity) {
    client *client = owner;
    const buffer *arena = &client->clients->arena;
    size_t length = client->unread.length, needed = client->progress.needed_bytes;
    size_t read_bytes = admission_read_bytes(client);
    *capacity = 0;
    if (client == client->clients->running) return NULL;
    if (list_is_linked(&client->in_ready) && length >= MAX(read_bytes, needed)) return NULL;
    if (!may_read(client)) {
        client_touch(client);
        return NULL;
    }

    *capacity = MAX(read_bytes, MIN(length, needed - MIN(needed, length)));
    if (length <= CARRIED_BYTES && arena->capacity - arena->length >= length + *capacity)
        return reserve_in_arena(client);
    keep_unread(client, *capacity);
    return client->input.data + client->input.length;
}

static void received(void *owner, size_t count) {
    client *client = owner;
    (client->input.data ? &client->input : &client->clients->arena)->length += count;
    client->unread.length += count;
    client->claim.fresh_bytes += count;
    client->clients->counters.input_bytes += count;
    client->awaits_input &= count == 0;
    client_wake(client);
}

static void writable(void *owner) { client_touch(owner); }

static void ended(void *owner, const char *reason) {
    (void)reason;
    client *client = owner;
    client->input_has_ended = true;
    client_touch(client);
}

static const transport_handler handler = {reserve, received, writable, ended};

client *client_create(clients *clients, transport *transport) {
    meter *meter = clients->host.meter;
    int64_t now_ms = clients->host.clock->local_ms;
    client *created = memory_allocate(meter, sizeof *created);
    *created = (client){
        .clients = clients,
        .transport = transport,
        .unread = SLICE(""),
        .input.meter = meter,
        .awaits_input = true,
        .is_reading = true,
        .claim.fed_ms = NEVER,
        .id = clients_number(clients, transport),
        .name.meter = meter,
        .library_name.meter = meter,
        .library_version.meter = meter,
        .active_ms = now_ms,
        .wrote_ms = now_ms,
    };
    session_init(&created->session, meter);
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++) roster_party_init(&created->subscriptions[kind]);
    list_init(&created->parcels.notes);
    list_init(&created->redirected);
    access_reset_client(created);
    *(client **)dictionary_add(&clients->by_id, client_id_bytes(&created->id)) = created;
    list_append(&clients->all, &created->in_all);
    list_append(&clients->patrolled, &created->in_patrolled);
    clients->count++;
    transport_attach(transport, &handler, created);
    return created;
}

void client_withdraw(client *client) {
    blocking_end(client);
    pubsub_leave_all(client);
    tracking_stop(client);
    list_remove(&client->in_monitors);
}

void client_destroy(client *client) {
    clients *clients = client->clients;
    client_withdraw(client);
    admission_leave(client);
    parcels_drop_all(client);
    tracking_break_redirects(client);
    transaction_reset(clients->host.dispatcher, &client->session);
    if (client->transport) transport_close(client->transport);
    dictionary_remove(&clients->by_id, dictionary_find(&clients->by_id, client_id_bytes(&client->id)));
    list_remove(&client->in_all);
    list_remove(&client->in_patrolled);
    list_remove(&client->in_ready);
    list_remove(&client->in_touched);
    list_remove(&client->hold.in_held);
    clients->count--;

    buffer *buffers[] = {&client->input, &client->session.reply.bytes, &client->name, &client->library_name,
                         &client->library_version};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    memory_free(clients->host.meter, client, sizeof *client);
}

/* Many clients write a whole pipeline before they read any of it. Holding their commands back would only pile those up
 * instead, so they run for as long as the replies are the smaller pile. */
bool client_may_run(const client *client) {
    if (client->fate != CLIENT_LIVES || client->wait.kind || list_is_linked(&client->claim.in_queue)) return false;
    size_t unsent = client_unsent_bytes(client);
    if (unsent < SMALL_BYTES || unsent < client->session.transaction.queue.length) return true;
    return unsent < MAX(REPLY_WINDOW_BYTES, client->unread.length) && !admission_is_short(client) &&
           !is_stranger(client);
}

void client_touch(client *client) { list_append(&client->clients->touched, &client->in_touched); }

void client_wake(client *client) {
    client_touch(client);
    if (!client->awaits_input && client_may_run(client)) list_append(&client->clients->ready, &client->in_ready);
}

void client_kill(client *client, const char *reason) {
    if (client->fate != CLIENT_IS_KILLED && reason)
        log_write(client->clients->host.logger, LOG_WARNING, "Closing client %" PRIu64 " at %s: %s", client->id,
                  endpoint_named(&client->transport->peer).text, reason);
    client->fate = CLIENT_IS_KILLED;
    client_touch(client);
}

void client_dismiss(client *client) {
    if (client == client->clients->running) {
        client->fate = CLIENT_QUITS;
        return;
    }
    client_kill(client, NULL);
    client_withdraw(client);
}

static size_t write_up_to(client *client, size_t mark) {
    slice replies = slice_first(buffer_slice(&client->session.reply.bytes), mark);
    size_t written = transport_write(client->transport, slice_after(replies, client->written));
    client->written += written;
    return written;
}

static void write_replies(client *client) {
    clients *clients = client->clients;
    buffer *replies = &client->session.reply.bytes;
    size_t released = client->hold.count ? client->hold.parts[0].mark : replies->length;
    if (!client->transport->congested) client->wrote_ms = clients->host.clock->local_ms;
    for (size_t mark; !client->transport->congested && (mark = parcels_next_mark(&client->parcels)) <= released;) {
        clients->counters.output_bytes += write_up_to(client, mark);
        clients->counters.output_bytes += parcels_write_next(client);
    }
    clients->counters.output_bytes += write_up_to(client, released);

    if (client->written == replies->length)
        clients_take_back(clients, replies);
    else if (client->written > client_own_unsent_bytes(client))
        buffer_remove_first(replies, client->written);
    else
        return;
    hold_shift(&client->hold, client->written);
    parcels_shift(&client->parcels, client->written);
    client->written = 0;
}

/* Messages cannot be held back as replies can, so while buffers are short they do not wait for the end of the turn. But
 * a command that is running keeps marks in its client's replies. */
reply *client_push(client *client) {
    clients *clients = client->clients;
    if (client->fate != CLIENT_LIVES) return NULL;
    bool may_be_running = client == clients->running || clients->host.dispatcher->is_busy;
    if (client_own_unsent_bytes(client) > SMALL_BYTES && admission_is_short(client) && !may_be_running)
        write_replies(client);
    if ((client->transport->congested || client->hold.count) && !admission_lets_push(client)) {
        clients->counters.closed_for_not_reading++;
        client_kill(client, "it does not read its messages as fast as they come");
        return NULL;
    }
    client_touch(client);
    return &client->session.reply;
}

/* A large request leaves a large buffer behind. */
static void trim_input(client *client) {
    buffer *input = &client->input;
    if (input->capacity <= 3 * (client->unread.length + admission_read_bytes(client))) return;
    buffer_remove_first(input, input->length - client->unread.length);
    buffer_shrink(input);
    client->unread.data = input->data;
}

static void settle_input(client *client) {
    if (client->unread.length) {
        keep_unread(client, 0);
        trim_input(client);
    } else {
        buffer_free(&client->input);
        client->unread = SLICE("");
    }
    bool wants_input = client->fate == CLIENT_LIVES && !client->input_has_ended && may_read(client);
    if (wants_input != client->is_reading) transport_set_reading(client->transport, wants_input);
    client->is_reading = wants_input;
}

static void upgrade(client *client) {
    const clients_host *host = &client->clients->host;
    slice unsent = slice_after(buffer_slice(&client->session.reply.bytes), client->written);
    client->transport->user = client->session.user;
    host->adopt_link(host->context, client->transport, unsent, client->unread);
    client->transport = NULL;
}

/* A client that has only stopped sending still gets the replies to what it sent. */
static bool is_finished(const client *client) {
    if (client->fate == CLIENT_IS_KILLED) return true;
    if (client->input_has_ended && client->wait.kind) return !client->wait.kind->outlasts_input;
    bool is_flushed = !client_unsent_bytes(client) && !client->transport->congested;
    return is_flushed && (client->fate == CLIENT_QUITS || (client->input_has_ended && client->awaits_input));
}

void client_settle(client *client) {
    if (client->fate == CLIENT_UPGRADES && !client->hold.count && !client->parcels.unsent_bytes)
        upgrade(client);
    else
        write_replies(client);
    if (!client->transport || is_finished(client)) {
        client_destroy(client);
        return;
    }
    client->commands_this_turn = 0;
    settle_input(client);
    admission_settle(client);
    if (!client->awaits_input && client_may_run(client)) list_append(&client->clients->ready, &client->in_ready);
}
