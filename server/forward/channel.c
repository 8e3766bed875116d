#include "server/forward/channel.h"

#include "server/dispatch/transaction.h"
#include "server/forward/proxy.h"
#include "server/forward/uplink.h"

enum {
    WINDOW_REQUESTS = 1024,
    WINDOW_BYTES = 256 * KIB, /* of requests that are unanswered, and of replies that the client has yet to read */
    IDLE_BYTES = KIB,         /* an idle channel keeps no larger buffer */
};

static forwarding *forwarding_of(const channel *channel) { return channel->uplink->forwarding; }

static kept_request *first_request(const channel *channel) {
    return BUFFER_ITEMS(&channel->kept, kept_request) + channel->first;
}

static void schedule(channel *channel, item_kind kind) {
    channel->due |= 1U << kind;
    list_append(&channel->uplink->unsent, &channel->in_unsent);
}

static void note_held_bytes(const channel *channel) {
    if (channel->client) channel->client->routing.held_bytes = channel->requests.capacity + channel->reply.capacity;
}

static void unblock(client *client, bool with_error) {
    client->routing.channel->unblocks_with_error = with_error;
    schedule(client->routing.channel, ITEM_UNBLOCK);
}

/* Only the primary knows whether the command blocks, which closes such a client, or has a reply for it. */
static void end_input(client *client) {
    client->routing.channel->has_ended = true;
    schedule(client->routing.channel, ITEM_END);
}

static const wait_kind for_replies = {.outlasts_input = true}, for_blocked_command = {.outlasts_input = true,
                                                                                      .pass_unblock_on = unblock,
                                                                                      .pass_end_on = end_input};

destination channel_await(client *client) {
    blocking_begin(client, &for_replies, NULL, 0);
    return HOLD_BACK;
}

static void wake(client *client) {
    if (client->wait.kind == &for_replies || client->wait.kind == &for_blocked_command) blocking_end(client);
}

bool channel_create(uplink *uplink, client *client) {
    meter *meter = client->clients->host.meter;
    uint32_t number;
    if (!uplink_find_free_number(uplink, &number)) return false;
    channel *created = memory_allocate(meter, sizeof *created);
    *created = (channel){uplink, client, number};
    created->requests = created->kept = created->first_error = created->reply = created->caller = created->user =
        (buffer){.meter = meter};
    uplink_set_channel(uplink, number, created);
    client->routing.channel = created;
    schedule(created, ITEM_OPEN);
    return true;
}

static void detach(channel *channel) {
    client *client = channel->client;
    transaction *transaction = &client->session.transaction;
    transaction->is_dirty |= transaction->watches_on_primary;
    client->routing.channel = NULL;
    client->routing.unanswered = client->routing.held_bytes = 0;
    channel->client = NULL;
    buffer_free(&channel->reply);
    wake(client);
}

void channel_forget_client(client *client) {
    channel *channel = client->routing.channel;
    detach(channel);
    list_remove(&channel->in_stopped);
    schedule(channel, ITEM_END);
}

/* A transaction is still open and queued here, so only its EXEC goes back. */
static void give_requests_back(const channel *channel) {
    client *client = channel->client;
    const kept_request *first = first_request(channel);
    size_t start =
        first->kind == TRANSACTION_REQUEST ? channel->requests.length - channel->exec_bytes : channel->answered;
    input_put_back(client, slice_after(buffer_slice(&channel->requests), start));
    if (first->was_skip) client->session.reply_mode = REPLY_SKIP_NEXT;
    if (first->kind == BLOCKING_REQUEST)
        client->routing.waited_ms = forwarding_now_ms(forwarding_of(channel)) - channel->first_ms;
    forwarding_of(channel)->counters.returned += client->routing.unanswered;
}

/* The replies that it already has are still written. A proxy that quits would claim that the rest has not run. */
static void close_client(const channel *channel) {
    client *client = channel->client;
    if (!channel->has_ended) forwarding_of(channel)->counters.lost += client->routing.unanswered;
    if (client->routing.is_proxy)
        client_kill(client, NULL);
    else if (client->state == CLIENT_OPEN)
        client->state = CLIENT_QUITS;
}

void channel_destroy(channel *channel, bool have_not_run) {
    client *client = channel->client;
    if (client && client->routing.unanswered) {
        if (!channel->has_ended && (have_not_run || channel->sent == channel->answered))
            give_requests_back(channel);
        else
            close_client(channel);
        client_touch(client);
    }
    if (client) detach(channel);
    uplink_set_channel(channel->uplink, channel->number, NULL);
    list_remove(&channel->in_unsent);
    list_remove(&channel->in_stopped);
    meter *meter = channel->requests.meter;
    buffer *buffers[] = {&channel->requests, &channel->kept,   &channel->first_error,
                         &channel->reply,    &channel->caller, &channel->user};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    memory_free(meter, channel, sizeof *channel);
}

void channel_recall(channel *channel) {
    if (!channel->client || channel->is_recalled) return;
    if (!channel->client->routing.unanswered) {
        channel_forget_client(channel->client);
        return;
    }
    channel->is_recalled = true;
    schedule(channel, ITEM_RECALL);
}

static bool are_rights_known(const channel *channel) {
    return channel->rights_digest == channel->client->session.user->rights_digest;
}

bool channel_has_room(const channel *channel) {
    return !channel->is_recalled && are_rights_known(channel) &&
           channel->client->routing.unanswered < WINDOW_REQUESTS &&
           channel->requests.length - channel->answered < WINDOW_BYTES;
}

/* Sending. */

static bool is_caller_known(const channel *channel, const session *session) {
    return channel->protocol == session->reply.protocol && channel->database == session->database &&
           channel->gave_password == session->gave_password && channel->is_no_touch == session->is_no_touch &&
           (!channel->has_watches || session->transaction.watches_on_primary) && !channel->client->routing.waited_ms &&
           are_rights_known(channel) && slice_equals(buffer_slice(&channel->user), buffer_slice(&session->user->name));
}

/* Anyone can open a link that needs no password. Its word must not gain the weight of this node's own password. */
static bool vouches_for_password(const channel *channel) {
    const client *client = channel->client;
    if (!client->routing.is_proxy) return true;
    const downlink *below = proxy_of(client)->downlink;
    return (below && below->gave_password) || !forwarding_of(channel)->failover->stream->host.options->password.length;
}

static void describe_caller(channel *channel) {
    const client *client = channel->client;
    const session *session = &client->session;
    Wire__Caller caller = WIRE__CALLER__INIT;
    caller.user = field_of_slice(buffer_slice(&session->user->name));
    channel->gave_password = session->gave_password;
    caller.gave_password = session->gave_password && vouches_for_password(channel);
    caller.rights_digest = channel->rights_digest = session->user->rights_digest;
    caller.is_remote = !client->transport->is_local;
    caller.database = (uint32_t)(channel->database = session->database);
    caller.protocol = (uint32_t)(channel->protocol = session->reply.protocol);
    caller.is_no_touch = channel->is_no_touch = session->is_no_touch;
    caller.keeps_watches = channel->has_watches = session->transaction.watches_on_primary;
    caller.waited_ms = (uint64_t)client->routing.waited_ms;
    caller.hops = client->routing.is_proxy ? proxy_of(client)->hops + 1 : 1;
    caller.host = client->transport->peer.host;
    caller.port = (uint32_t)client->transport->peer.port;
    caller.name = field_of_slice(buffer_slice(&client->name));
    buffer_clear(&channel->user);
    buffer_append(&channel->user, buffer_slice(&session->user->name));
    buffer_clear(&channel->caller);
    frame_append(&channel->caller, &caller.base);
    schedule(channel, ITEM_CALLER);
}

static void add_transaction(channel *channel, const call *exec) {
    const command_queue *queue = &exec->session->transaction.queue;
    request_write(&channel->requests, &dispatcher_find_original(exec->dispatcher, &SLICE("multi"), 1)->request_name, 1);
    size_t offset = 0;
    for (call queued; command_queue_next(queue, exec, &offset, &queued);)
        request_write(&channel->requests, queued.args, queued.count);
    channel->replies_left = 1 + queue->count;
    channel->exec_bytes = channel->requests.length;
    request_write(&channel->requests, exec->args, exec->count);
    channel->exec_bytes = channel->requests.length - channel->exec_bytes;
}

static request_kind kind_of(const call *call) {
    if (call->session->transaction.is_open) return TRANSACTION_REQUEST;
    return call->known->row->flags & BLOCKS ? BLOCKING_REQUEST : call_is_watch(call) ? WATCH_REQUEST : PLAIN_REQUEST;
}

void channel_add(channel *channel, const call *call, bool reads_keys) {
    client *client = channel->client;
    session *session = &client->session;
    if (!client->routing.unanswered++) {
        if (!is_caller_known(channel, session)) describe_caller(channel);
        channel->first_ms = client->active_ms - client->routing.waited_ms;
    }
    size_t start = channel->requests.length;
    request_kind kind = kind_of(call);
    if (kind == TRANSACTION_REQUEST)
        add_transaction(channel, call);
    else
        request_write(&channel->requests, call->args, call->count);
    *BUFFER_PUSH(&channel->kept, kept_request) = (kept_request){
        channel->requests.length - start, session->reply_mode != REPLY_ON, session->reply_mode == REPLY_SKIP_NEXT,
        reads_keys && client->tracker && tracking_would_track(client->tracker), kind};
    if (session->reply_mode == REPLY_SKIP_NEXT) session->reply_mode = REPLY_ON;
    list_append(&channel->uplink->unsent, &channel->in_unsent);
    note_held_bytes(channel);
    if (kind != PLAIN_REQUEST)
        blocking_begin(client, kind == BLOCKING_REQUEST ? &for_blocked_command : &for_replies, NULL, 0);
    if (kind == BLOCKING_REQUEST && client->input.has_ended) end_input(client);
}

static void send_if_due(channel *channel, item_kind kind, slice bytes) {
    if (channel->due & 1U << kind) forward_link_add(&channel->uplink->link, (item){kind, channel->number, bytes});
    channel->due &= ~(1U << kind);
}

bool channel_send(channel *channel) {
    if (channel->due) {
        send_if_due(channel, ITEM_OPEN, SLICE(""));
        send_if_due(channel, ITEM_CALLER, buffer_slice(&channel->caller));
        buffer_free(&channel->caller);
        send_if_due(channel, ITEM_STOP, SLICE(""));
        send_if_due(channel, ITEM_GO, SLICE(""));
        send_if_due(channel, ITEM_RECALL, SLICE(""));
    }
    slice unsent = channel->is_recalled ? SLICE("") : slice_after(buffer_slice(&channel->requests), channel->sent);
    slice piece = slice_first(unsent, PIECE_BYTES);
    if (piece.length) forward_link_add(&channel->uplink->link, (item){ITEM_DATA, channel->number, piece});
    channel->sent += piece.length;
    if (piece.length < unsent.length) return false;
    if (!channel->client) buffer_free(&channel->requests), channel->sent = 0;
    send_if_due(channel, ITEM_UNBLOCK, channel->unblocks_with_error ? SLICE("error") : SLICE(""));
    send_if_due(channel, ITEM_END, channel->client ? SLICE("reads") : SLICE(""));
    return true;
}

/* Receiving. */

/* The primary's EXEC says only that there were errors, and the client has seen QUEUED for each command. */
static void end_transaction(channel *channel, slice reply, size_t mark) {
    session *session = &channel->client->session;
    bool has_run = reply.data[0] == '*' && reply.data[1] != '-';
    if (has_run) session->database = (int)session->transaction.database;
    if (channel->first_error.length && reply.data[0] == '-' && !first_request(channel)->is_muted) {
        reply_truncate(&session->reply, mark);
        buffer_append(&session->reply.bytes, SLICE("-EXECABORT Transaction discarded because of: "));
        buffer_append(&session->reply.bytes, slice_after(buffer_slice(&channel->first_error), 1));
    }
    buffer_free(&channel->first_error);
    channel->protocol = 0; /* a SELECT may have run there, and watches may be left if EXEC has not */
    transaction_reset(channel->client->clients->host.dispatcher, session);
}

static void empty(buffer *buffer) {
    buffer->length = 0;
    if (buffer->capacity > IDLE_BYTES) buffer_free(buffer);
}

/* The primary refuses a request that is too large before all of it has come. That channel is of no more use. */
static void drop_first_request(channel *channel) {
    client *client = channel->client;
    channel->answered += first_request(channel)->bytes;
    channel->first++;
    channel->first_ms = client->active_ms = forwarding_now_ms(forwarding_of(channel));
    channel->due &= ~(1U << ITEM_UNBLOCK);
    if (--client->routing.unanswered) {
        if (channel->answered < channel->requests.length / 2 || channel->sent < channel->answered) return;
        buffer_remove_first(&channel->requests, channel->answered);
        buffer_remove_first(&channel->kept, channel->first * sizeof(kept_request));
        channel->sent -= channel->answered;
        channel->answered = channel->first = 0;
        return;
    }
    bool is_spent = channel->sent < channel->answered || channel->is_recalled || channel->has_ended;
    empty(&channel->requests);
    empty(&channel->kept);
    channel->answered = channel->sent = channel->first = 0;
    if (is_spent) channel_forget_client(client);
    wake(client);
}

/* A large reply has been gathered in a buffer, which joins the output as it is. */
static void write_reply(channel *channel, slice reply) {
    client *client = channel->client;
    struct reply *output = &client->session.reply;
    if (reply.data == channel->reply.data && reply.length >= SEALED_REPLY_BYTES && reply.data[0] != '-') {
        output_seal(&client->output, output, client_account(client));
        buffer_free(&output->bytes);
        output->bytes = channel->reply;
        channel->reply = (buffer){.meter = channel->reply.meter};
        buffers_note_reply(client, reply.length);
        return;
    }
    clients_take_reply_buffer(client->clients, &output->bytes);
    buffer_append(&output->bytes, reply);
}

/* This node does not know which keys were read on the primary, so a client that caches is told to forget all. */
static void take_reply(channel *channel, slice reply) {
    client *client = channel->client;
    const kept_request *request = first_request(channel);
    if (request->kind == TRANSACTION_REQUEST && channel->replies_left) {
        channel->replies_left--;
        if (reply.data[0] == '-' && !channel->first_error.length) buffer_append(&channel->first_error, reply);
        return;
    }
    if (client->session.reply.bytes.length >= SEAL_BEFORE_APPEND_BYTES)
        output_seal(&client->output, &client->session.reply, client_account(client));
    size_t mark = reply_mark(&client->session.reply);
    if (!request->is_muted) write_reply(channel, reply);
    if (request->is_tracked && client->tracker) tracking_flush(client->tracker);
    if (request->kind == TRANSACTION_REQUEST) end_transaction(channel, reply, mark);
    if (request->kind == WATCH_REQUEST) {
        client->session.transaction.is_dirty |= reply.data[0] == '-';
        client->session.transaction.watches_on_primary = channel->has_watches = true;
    }
    client->commands_run++;
    client_touch(client);
    drop_first_request(channel);
}

bool channel_take_replies(channel *channel, slice bytes) {
    while (bytes.length && channel->client) {
        slice reply = bytes;
        scan_status status = reply_scan(&channel->scanner, &bytes);
        if (status == REPLY_MALFORMED || !channel->client->routing.unanswered) return false;
        reply.length -= bytes.length;
        if (status == REPLY_INCOMPLETE || channel->reply.length) {
            buffer_append(&channel->reply, reply);
            reply = buffer_slice(&channel->reply);
        }
        if (status == REPLY_INCOMPLETE) break;
        take_reply(channel, reply);
        buffer_free(&channel->reply);
    }
    note_held_bytes(channel);
    client *client = channel->client;
    if (client && client->routing.unanswered && client_unsent_bytes(client) >= WINDOW_BYTES &&
        !list_is_linked(&channel->in_stopped)) {
        list_append(&channel->uplink->stopped, &channel->in_stopped);
        channel->due &= ~(1U << ITEM_GO);
        schedule(channel, ITEM_STOP);
    }
    return true;
}

/* A client that writes a whole pipeline before it reads gets its replies as it would on the primary. A link that is
 * being left has no time for a slow one. */
void channel_resume(channel *channel) {
    const client *client = channel->client;
    if (client_unsent_bytes(client) >= MAX(WINDOW_BYTES, client_unread_bytes(client)) && !channel->is_recalled) return;
    list_remove(&channel->in_stopped);
    schedule(channel, ITEM_GO);
}
