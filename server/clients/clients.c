/* Accepts clients, serves and flushes them each turn, and checks them periodically. */
#include "server/clients/clients.h"

#include "server/clients/connection_commands.h"

enum {
    ARENA_BYTES = 512 * KIB,
    SPARE_LIMIT_BYTES = 16 * KIB,
    /* So many connections beyond `maxclients` may finish a TLS handshake, to be told why they are refused. */
    LINGERING_REFUSALS = 16,
    /* This leaves as many ids again that a double holds exactly. */
    FIRST_ID_BITS = 52,
};

clients *clients_create(clients_host host) {
    clients *created = memory_allocate(NULL, sizeof *created);
    *created = (clients){.host = host,
                         .limits = {SIZE_MAX, SIZE_MAX, SIZE_MAX},
                         .arena.meter = host.meter,
                         .indexes.meter = host.meter,
                         .threads.count = 1,
                         .timeouts.heap.meter = host.meter};
    list_init(&created->all);
    created->by_id = dictionary_make(sizeof(client *), host.dispatcher->store->host.secret, host.meter);
    list_init(&created->deferred.held);
    created->deferred.safe_offset = ALL_IS_SAFE;
    list_init(&created->fresh.waiting);
    list_init(&created->fresh.held);
    list_init(&created->ready);
    list_init(&created->touched);
    list_init(&created->cron_order);
    list_init(&created->monitors);
    list_init(&created->pauses.held);
    list_init(&created->limits.lagging);
    buffer_reserve(&created->arena, ARENA_BYTES);
    request_batch_init(&created->batch, host.meter);
    key_waits_init(&created->key_waits, host.dispatcher, host.meter);
    key_locks_init(&created->key_locks, host.dispatcher);
    tracking_init(&created->tracking, host.dispatcher->store, host.meter);
    pubsub_init(&created->pubsub, host.dispatcher->store, &host.dispatcher->subscription_memory);
    access_init(created);
    dispatcher_register(host.dispatcher, &acl_commands, created);
    dispatcher_register(host.dispatcher, &connection_commands, created);
    dispatcher_register(host.dispatcher, &client_commands, created);
    dispatcher_register(host.dispatcher, &pubsub_commands, created);
    return created;
}

void clients_destroy(clients *clients) {
    list_each (each, &clients->all, client, in_all) client_destroy(each);
    while (clients->spare_count) buffer_free(&clients->spares[--clients->spare_count]);
    buffer_free(&clients->arena);
    buffer_free(&clients->indexes);
    access_free(&clients->access);
    tracking_free(&clients->tracking);
    request_batch_free(&clients->batch);
    key_waits_free(&clients->key_waits);
    memory_free(NULL, clients, sizeof *clients);
}

static const char *refusal_of(const clients *clients, const transport *transport) {
    const client_options *options = clients->host.options;
    if (clients_connected(clients) > (size_t)options->max_clients) return "ERR max number of clients reached";
    if (clients_are_protected_from(clients, transport))
        return "DENIED Lapse is in protected mode: its default user has no password, so it takes connections only from "
               "its own machine. Set one with 'requirepass'. If the network is trusted, 'protected-mode no' lets "
               "anyone in.";
    return NULL;
}

void clients_accept(clients *clients, transport *transport) {
    client *accepted = client_create(clients, transport);
    const char *refusal = refusal_of(clients, transport);
    clients->counters.accepted += !refusal;
    if (!refusal) return;
    clients->counters.rejected++;
    reply_error(&accepted->session.reply, "%s", refusal);
    bool may_linger = clients_connected(clients) <= (size_t)clients->host.options->max_clients + LINGERING_REFUSALS;
    accepted->state = may_linger ? CLIENT_QUITS : CLIENT_IS_KILLED;
    client_touch(accepted);
}

void clients_draw_first_id(clients *clients, uint64_t seed) {
    clients->last_id = random_next(&(generator){seed}) >> (64 - FIRST_ID_BITS);
}

uint64_t clients_assign_id(clients *clients, transport *transport) {
    transport->opened_ms = clients->host.clock->local_ms;
    return transport->id = ++clients->last_id;
}

client *clients_find(const clients *clients, int64_t id) {
    client **found = dictionary_find(&clients->by_id, client_id_bytes(&(uint64_t){id}));
    return found && (*found)->state != CLIENT_IS_KILLED ? *found : NULL;
}

void clients_serve(clients *clients) {
    blocking_time_out(clients);
    pause_time_out(clients);
    key_waits_serve(clients);
    while (request_batch_fill(clients)) request_batch_run(clients);
}

void clients_serve_others(clients *clients) {
    client *busy = clients->running;
    request_batch interrupted = request_batch_set_aside(&clients->batch);
    clients_serve(clients);
    request_batch_free(&clients->batch);
    clients->batch = interrupted;
    clients->running = busy;
    clients_flush(clients);
}

int64_t clients_flush(clients *clients) {
    int64_t tracking_ms = clients->running ? NEVER : tracking_end_turn(clients);
    list_node touched;
    list_take_all(&touched, &clients->touched);
    for (client *each; (each = list_first(&touched, client, in_touched));) {
        list_remove(&each->in_touched);
        if (each == clients->running)
            client_touch(each);
        else
            client_end_turn(each);
    }
    if (!clients->running) clients->arena.length = clients->indexes.length = 0;
    if (!list_is_empty(&clients->ready) || !list_is_empty(&clients->touched)) return 0;
    if (key_waits_are_ready(&clients->key_waits) && !clients->pauses.scope) return 0;
    return MIN(tracking_ms, MIN(timers_next_ms(&clients->timeouts), pause_next_ms(&clients->pauses)));
}

static void note_peak(recent_peak *peak, size_t bytes, int64_t now_ms) {
    enum { RECENT_MS = 8000 };
    if (bytes >= peak->bytes || now_ms - peak->at_ms > RECENT_MS) *peak = (recent_peak){bytes, now_ms};
}

static void inspect(clients *clients, client *client) {
    int64_t now_ms = clients->host.clock->local_ms, timeout_ms = 1000 * clients->host.options->idle_timeout_seconds;
    bool is_idle = !client->wait.kind && !client->routing.is_proxy && !client->routing.unanswered &&
                   !client->session.is_subscribed && !list_is_linked(&client->in_monitors) &&
                   now_ms - MAX(client->active_ms, client->wrote_ms) > timeout_ms;
    note_peak(&clients->input_peak, client_unread_bytes(client), now_ms);
    note_peak(&clients->output_peak, client_unsent_bytes(client), now_ms);
    buffers_check_output(client);
    if (timeout_ms && is_idle)
        client_kill(client, NULL);
    else if (!client->input.is_reading)
        client_touch(client); /* there may be memory for it again */
}

void clients_cron(clients *clients, int64_t hz) {
    /* Since the last review, a client may have stalled. */
    clients->limits.review_above_bytes = 0;
    buffers_set_limits(clients, clients->limits.room_bytes, clients->limits.budget_bytes);
    for (size_t left = (clients->count + (size_t)hz - 1) / (size_t)hz; left; left--) {
        client *next = list_first(&clients->cron_order, client, in_cron_order);
        list_remove(&next->in_cron_order);
        list_append(&clients->cron_order, &next->in_cron_order);
        inspect(clients, next);
    }
}

void clients_take_reply_buffer(clients *clients, buffer *replies) {
    if (!replies->data && clients->spare_count) *replies = clients->spares[--clients->spare_count];
}

void clients_return_reply_buffer(clients *clients, buffer *replies) {
    replies->length = 0;
    if (!replies->data || replies->capacity > SPARE_LIMIT_BYTES || clients->spare_count == SPARE_REPLY_BUFFERS) {
        buffer_free(replies);
        return;
    }
    clients->spares[clients->spare_count++] = *replies;
    *replies = (buffer){.meter = replies->meter};
}
