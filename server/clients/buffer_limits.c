/* Measures each client's buffers, and chooses which clients to close when a limit is passed. */
#include "server/clients/buffer_limits.h"

#include <stdlib.h>

#include "server/clients/clients.h"

enum {
    NEGLIGIBLE_BYTES = 4 * KIB,
    STALLED_LEAST_BYTES = MIB,
    /* A slow reader's socket becomes writable only now and then. So STALLED_MS only ranks clients when one has to be
     * closed, and it takes LONG_STALLED_MS to close a client while the clients are still within their budget. */
    STALLED_MS = 1000,
    LONG_STALLED_MS = 5000,
    READING_WITHIN_MS = 500,
    /* One sixteenth of the machine's memory is left for the program itself and for fragmentation. */
    MACHINE_RESERVE_PART = 16,
    REVIEW_STEP_PART = 16,
};

static const memory_account *account_of(const clients *clients) {
    return clients->host.dispatcher->store->host.account;
}

/* `maxmemory-clients`, or SIZE_MAX. */
static size_t user_limit_bytes(const clients *clients) {
    int64_t bytes = clients->host.options->client_memory.bytes;
    return bytes ? (size_t)bytes : SIZE_MAX;
}

static size_t step_above_use(const clients *clients) {
    size_t step_bytes = MIN(clients->limits.budget_bytes, user_limit_bytes(clients)) / REVIEW_STEP_PART;
    return saturating_add((int64_t)clients->host.meter->bytes, (int64_t)step_bytes);
}

void buffers_set_limits(clients *clients, size_t room_bytes, size_t budget_bytes) {
    buffer_limits *limits = &clients->limits;
    limits->room_bytes = room_bytes;
    limits->budget_bytes = budget_bytes;
    limits->review_above_bytes =
        MAX(MIN(room_bytes, user_limit_bytes(clients)), MIN(limits->review_above_bytes, step_above_use(clients)));
}

bool buffers_have_room(const clients *clients, size_t bytes) {
    return clients->host.meter->bytes + bytes <= MIN(clients->limits.budget_bytes, user_limit_bytes(clients));
}

static size_t transaction_bytes(const client *client) {
    return command_queue_bytes(&client->session.transaction.queue);
}

size_t buffers_held_bytes(const client *client) {
    const session *session = &client->session;
    return client->input.kept.capacity + segments_buffer_bytes(&client->input.arguments) +
           session->transaction.queue.commands.capacity + segments_buffer_bytes(&session->transaction.queue.arguments) +
           session->reply.bytes.capacity + segments_buffer_bytes(&session->reply.shared) +
           segments_buffer_bytes(&client->output.queue) + client->transport->held_bytes + client->routing.held_bytes +
           segments_buffer_bytes(&client->transport->held_values);
}

static bool container_has_room(const clients *clients, size_t allocated_bytes) {
    const memory_account *account = account_of(clients);
    size_t used_bytes = account->data.bytes + account->clients.bytes + account->links.bytes + account->scripts.bytes +
                        account->tls.bytes;
    size_t machine_bytes = account->machine_bytes;
    return used_bytes + allocated_bytes <= machine_bytes - machine_bytes / MACHINE_RESERVE_PART;
}

static bool may_be_served(const clients *clients, size_t whole_bytes, size_t allocated_bytes) {
    return whole_bytes <= account_of(clients)->allowance_bytes || container_has_room(clients, allocated_bytes);
}

/* While a buffer grows, its old and its new memory are both in use. */
static size_t grown_bytes(size_t length) { return length + length / 4; }

bool buffers_admit_request(client *client, size_t request_bytes, size_t missing_bytes) {
    size_t moved_bytes = client->input.kept.capacity + client->session.transaction.queue.commands.capacity;
    if (may_be_served(client->clients, transaction_bytes(client) + request_bytes,
                      missing_bytes + grown_bytes(moved_bytes)))
        return true;
    dispatcher_refuse_unread(client->clients->host.dispatcher, &client->session, BUFFER_OOM_ERROR("request"));
    client_touch(client);
    return false;
}

bool buffers_admit_reply(reply *reply, size_t length) {
    const client *client = CONTAINER_OF(reply, struct client, session.reply);
    return may_be_served(client->clients, length, MAX(length, grown_bytes(reply->bytes.capacity)));
}

static size_t largest_unsent_reply_bytes(const client *client) {
    return client->output.sent_bytes < client->use.largest_reply.end ? client->use.largest_reply.bytes : 0;
}

void buffers_note_reply(client *client, size_t bytes) {
    if (bytes < largest_unsent_reply_bytes(client)) return;
    client->use.largest_reply.bytes = bytes;
    client->use.largest_reply.end = client_output_end(client);
}

size_t buffers_huge_reply_bytes(const client *client) {
    size_t bytes = largest_unsent_reply_bytes(client);
    return bytes > client->clients->limits.budget_bytes / 4 ? bytes : 0;
}

static const output_limit *output_limit_of(const client *client) {
    return &client->clients->host.options->output_limits[client->session.is_subscribed ? CLASS_PUBSUB : CLASS_NORMAL];
}

static void close_client(client *client, size_t bytes, const char *why, const char *option) {
    buffer reason = {0};
    buffer_print(&reason, "it holds %zu bytes of buffers, and %s. To allow more, raise %s", bytes, why, option);
    client_kill(client, buffer_text(&reason));
    buffer_free(&reason);
    if (!client->is_running) output_drop(&client->output, &client->session.reply);
}

void buffers_check_output(client *client) {
    const output_limit *limit = output_limit_of(client);
    if (!(limit->hard_bytes | limit->soft_bytes) || client->state == CLIENT_IS_KILLED) return;
    int64_t bytes = (int64_t)client_unsent_bytes(client), now_ms = client->clients->host.clock->local_ms;
    int64_t *since_ms = &client->use.over_soft_limit_ms;
    *since_ms = limit->soft_bytes && bytes >= limit->soft_bytes ? MIN(*since_ms, now_ms) : NEVER;
    bool is_past_soft = *since_ms != NEVER && (now_ms - *since_ms - 1) / 1000 >= MAX(limit->soft_seconds, 1);
    if (!is_past_soft && !(limit->hard_bytes && bytes >= limit->hard_bytes)) return;
    client->clients->counters.closed_for_output++;
    close_client(client, (size_t)bytes, "is past the limit of its class", "client-output-buffer-limit");
}

/* The time since the client last read any output or, if its socket is not full, since it last sent or ran anything. */
static int64_t stalled_ms(const client *client) {
    if (client->routing.unanswered && !client->transport->congested) return 0;
    int64_t since_ms =
        client->transport->congested ? client->wrote_ms : MAX(client->input.received_ms, client->active_ms);
    return client->clients->host.clock->local_ms - since_ms;
}

/* A client that holds enough memory to be worth closing. */
typedef struct holder {
    client *client;
    size_t bytes;
    bool is_stalled;
    bool is_exempt; /* it holds one huge request or reply, which does not count against the budget */
} holder;

/* One pass over all clients. The holders are sorted with the first to be closed first. */
typedef struct review {
    buffer holders;
    size_t all_bytes;     /* on the clients' meter, without what is about to be freed */
    size_t counted_bytes; /* those of them that have to fit the budget */
    size_t held_bytes;    /* the sum of the holders' bytes */
} review;

static int compare_holders(const void *one, const void *other) {
    const holder *a = one, *b = other;
    if (a->client->is_no_evict != b->client->is_no_evict) return a->client->is_no_evict - b->client->is_no_evict;
    if (a->is_stalled != b->is_stalled) return b->is_stalled - a->is_stalled;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return a->client->id > b->client->id ? -1 : 1;
}

/* The size of the one request or reply that most of the client's memory is for, or 0 if it is for many small ones.
 *
 * A pipeline can have a large request arrive while a large reply is still being sent. That input is not parsed until it
 * outgrows the reply, so up to the reply's size it is taken for one request, while the container has room. That lasts
 * until it has been parsed, which is a turn after the reply's last byte has left. */
static size_t single_bytes(const client *client, size_t held_bytes) {
    size_t arriving_bytes = MAX(client->input.request_bytes, client->input.progress.needed_bytes);
    size_t request_bytes = transaction_bytes(client) + arriving_bytes + client->routing.held_bytes;
    bool is_unparsed = client->input.unread.length && !client->input.is_exhausted &&
                       client_output_end(client) == client->use.largest_reply.end;
    size_t reply_bytes = is_unparsed ? client->use.largest_reply.bytes : largest_unsent_reply_bytes(client);
    size_t bytes = MAX(request_bytes, reply_bytes);
    if (bytes >= held_bytes / 2) return bytes;
    size_t pair_bytes = reply_bytes + MAX(request_bytes, MIN(client->input.unread.length, reply_bytes));
    return pair_bytes >= held_bytes / 2 && container_has_room(client->clients, 0) ? bytes : 0;
}

/* The clients' meter also counts memory that closing a client hardly frees, such as subscriptions or a long script's
 * notices. That remainder is charged as at most half of the budget. */
static review begin_review(const clients *clients) {
    size_t allowance_bytes = account_of(clients)->allowance_bytes;
    review review = {.all_bytes = clients->host.meter->bytes};
    bool has_one_exempt = false;
    list_each (each, &clients->all, client, in_all) {
        holder found = {each, buffers_held_bytes(each)};
        if (each->state == CLIENT_IS_KILLED) review.all_bytes -= MIN(review.all_bytes, found.bytes);
        if (each->state == CLIENT_IS_KILLED || found.bytes <= NEGLIGIBLE_BYTES) continue;
        size_t single = single_bytes(each, found.bytes);
        found.is_stalled = found.bytes > STALLED_LEAST_BYTES && stalled_ms(each) > STALLED_MS;
        found.is_exempt = single > allowance_bytes ||
                          (single > clients->limits.budget_bytes / 2 && !has_one_exempt && !found.is_stalled);
        has_one_exempt |= found.is_exempt && single <= allowance_bytes;
        review.held_bytes += found.bytes;
        review.counted_bytes += found.is_exempt ? 0 : found.bytes;
        *BUFFER_PUSH(&review.holders, holder) = found;
    }
    size_t rest_bytes = review.all_bytes - MIN(review.all_bytes, review.held_bytes);
    review.counted_bytes += MIN(rest_bytes, clients->limits.budget_bytes / 2);
    if (review.holders.length)
        qsort(review.holders.data, BUFFER_COUNT(&review.holders, holder), sizeof(holder), compare_holders);
    return review;
}

static void close_if_over_limit(clients *clients, review *review, const holder *holder) {
    client *client = holder->client;
    bool is_over_budget = !holder->is_exempt && review->counted_bytes > clients->limits.budget_bytes;
    bool is_stalled_past_room = holder->is_stalled && review->all_bytes > clients->limits.room_bytes &&
                                stalled_ms(client) > LONG_STALLED_MS && !client->is_no_evict;
    const char *why = holder->is_stalled ? "has stalled while all buffers are past their limit"
                                         : "is the largest while all buffers are past their limit";
    if (review->held_bytes > user_limit_bytes(clients) && !client->is_no_evict)
        close_client(client, holder->bytes, why, "maxmemory-clients");
    else if (is_over_budget || is_stalled_past_room)
        close_client(client, holder->bytes, why, "buffer-allowance");
    else
        return;
    clients->counters.evicted++;
    review->all_bytes -= MIN(review->all_bytes, holder->bytes);
    review->held_bytes -= holder->bytes;
    review->counted_bytes -= holder->is_exempt ? 0 : holder->bytes;
}

void buffers_review(clients *clients) {
    if (clients->host.meter->bytes <= clients->limits.review_above_bytes) return;
    list_each (each, &clients->touched, client, in_touched)
        if (!each->is_running && each->state != CLIENT_UPGRADES) client_write(each);
    review review = begin_review(clients);
    for (size_t i = 0; i < BUFFER_COUNT(&review.holders, holder); i++)
        close_if_over_limit(clients, &review, BUFFER_ITEMS(&review.holders, holder) + i);
    buffer_free(&review.holders);
    clients->limits.review_above_bytes = step_above_use(clients);
    buffers_set_limits(clients, clients->limits.room_bytes, clients->limits.budget_bytes);
}

static bool is_near_output_limit(const client *client) {
    const output_limit *limit = output_limit_of(client);
    int64_t bytes = 2 * (int64_t)client_unsent_bytes(client);
    return (limit->hard_bytes && bytes >= limit->hard_bytes) || (limit->soft_bytes && bytes >= limit->soft_bytes);
}

bool buffers_have_reader_at_risk(const clients *clients) {
    list_each (each, &clients->limits.lagging, client, use.in_lagging) {
        bool is_reading = !each->transport->congested || stalled_ms(each) < READING_WITHIN_MS;
        if (is_reading && each->state == CLIENT_OPEN && (buffers_are_short(clients) || is_near_output_limit(each)))
            return true;
    }
    return false;
}
