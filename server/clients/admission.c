#include "server/clients/admission.h"

#include "server/clients/clients.h"

enum {
    /* A client has stalled if in this time it has taken none of its replies, or sent less than this of its request. */
    STALL_MS = 3000,
    HEADWAY_BYTES = 16 * KIB,
    /* With more than this still to come, a request is unlikely to end within one read. */
    FEW_ARGUMENTS = 16,
    COPIED_BYTES = 32 * KIB,
};

static size_t held_bytes(const client *client) {
    return client->input.capacity + client->session.transaction.queue.capacity + client->session.reply.bytes.capacity;
}

static size_t request_bytes(const client *client) {
    return client->session.transaction.queue.length + MAX(client->unread.length, client->progress.needed_bytes);
}

static size_t lane_parcel_bytes(const admission *admission) {
    return admission->parcel ? admission->parcel->content.bytes.capacity : 0;
}

static size_t counted_bytes(const client *client) {
    const admission *admission = &client->clients->admission;
    size_t holder_bytes = admission->holder && admission->holder != client ? held_bytes(admission->holder) : 0;
    return client->clients->host.meter->bytes - holder_bytes - lane_parcel_bytes(admission);
}

bool admission_is_short(const client *client) { return counted_bytes(client) > client->clients->budget_bytes; }

/* Whether the client could hold this much in all. */
static bool has_room(const client *client, size_t bytes) {
    return counted_bytes(client) - held_bytes(client) + 2 * bytes <= client->clients->budget_bytes;
}

static bool is_in_lane(const client *client) {
    return client->clients->admission.holder == client && !client->clients->admission.is_spent;
}

/* Takes the lane if it is free. */
static bool enter_lane(client *client) {
    admission *admission = &client->clients->admission;
    if (!admission->holder && !admission->parcel) {
        admission->holder = client;
        admission->is_spent = false;
    }
    return is_in_lane(client);
}

static bool may_hold(client *client, size_t bytes) { return has_room(client, bytes) || enter_lane(client); }

static void join_queue(client *client, size_t bytes) {
    client->claim.wanted_bytes = bytes;
    list_append(&client->clients->admission.queue, &client->claim.in_queue);
    client_touch(client);
}

/* What the holder reads past the end of its request stays with it when it has left the lane. */
size_t admission_read_bytes(const client *client) {
    bool has_far_to_go = client->progress.missing_arguments > FEW_ARGUMENTS || client->session.transaction.is_open;
    return has_room(client, held_bytes(client) + READ_BYTES) || (has_far_to_go && is_in_lane(client)) ? READ_BYTES
                                                                                                      : SMALL_BYTES;
}

bool admission_lets_read(client *client) {
    if (list_is_linked(&client->claim.in_queue)) return false;
    bool has_little = client->session.transaction.queue.length + client->unread.length < SMALL_BYTES;
    if (has_little || may_hold(client, request_bytes(client))) return true;
    join_queue(client, request_bytes(client));
    return false;
}

/* A message to the client itself may lie among the bytes of its reply. */
static bool can_run_again(const client *client, const known_command *known) {
    return (known->row->flags & (READS | RUNS_SCRIPT)) == READS && !client->tracker &&
           list_is_empty(&client->redirected) && !client->session.is_subscribed;
}

bool admission_lets_run(client *client, const known_command *known) {
    if (!admission_is_short(client) || can_run_again(client, known) || enter_lane(client)) return true;
    join_queue(client, held_bytes(client) + SMALL_BYTES);
    return false;
}

bool admission_keeps_reply(client *client, known_command *known, size_t mark) {
    buffer *replies = &client->session.reply.bytes;
    if (replies->length <= mark + SMALL_BYTES || may_hold(client, held_bytes(client))) {
        if (is_in_lane(client)) client->clients->admission.is_spent = !client->session.transaction.is_open;
        return true;
    }
    if (!can_run_again(client, known)) {
        known->has_overdrawn = true;
        return true;
    }
    join_queue(client, held_bytes(client));
    replies->length = mark;
    buffer_shrink(replies);
    return false;
}

/* One client may have half of the budget, and less as that runs out. The allowance ends a third above the budget. */
bool admission_lets_push(const client *client) {
    size_t budget_bytes = client->clients->budget_bytes;
    if (counted_bytes(client) > budget_bytes + budget_bytes / 4 && client_own_unsent_bytes(client) > SMALL_BYTES)
        return false;
    size_t limit_bytes = admission_is_short(client) ? REPLY_WINDOW_BYTES : budget_bytes / 2;
    return client_unsent_bytes(client) <= limit_bytes + lane_parcel_bytes(&client->clients->admission);
}

/* A parcel costs a system call of its own. And the replies of a command that is running may yet be cut back. */
bool admission_lets_copy(const client *client, size_t bytes) {
    if (bytes <= SMALL_BYTES || client == client->clients->running) return true;
    return bytes <= COPIED_BYTES && has_room(client, held_bytes(client) + bytes);
}

void admission_take_parcel(clients *clients, const parcel *parcel) {
    size_t bytes = parcel->content.bytes.capacity;
    bool fits = bytes <= READ_BYTES || clients->host.meter->bytes + bytes <= clients->budget_bytes;
    if (!fits && !clients->admission.parcel) clients->admission.parcel = parcel;
}

void admission_settle(client *client) {
    admission *admission = &client->clients->admission;
    bool is_done = admission->is_spent || (client->awaits_input && request_bytes(client) < SMALL_BYTES);
    if (admission->holder == client && is_done && !client_unsent_bytes(client)) admission->holder = NULL;

    claim *claim = &client->claim;
    bool is_expected = client->is_reading && client->awaits_input && request_bytes(client) >= SMALL_BYTES;
    if (is_expected && claim->fed_ms != NEVER && claim->fresh_bytes < HEADWAY_BYTES) return;
    claim->fed_ms = is_expected ? client->clients->host.clock->local_ms : NEVER;
    claim->fresh_bytes = 0;
}

void admission_leave(client *client) {
    list_remove(&client->claim.in_queue);
    if (client->clients->admission.holder == client) client->clients->admission.holder = NULL;
}

void admission_call_next(clients *clients) {
    size_t promised_bytes = 0;
    list_each (each, &clients->admission.queue, client, claim.in_queue) {
        if (!may_hold(each, promised_bytes + each->claim.wanted_bytes)) continue;
        if (!is_in_lane(each)) promised_bytes += each->claim.wanted_bytes;
        list_remove(&each->claim.in_queue);
        client_wake(each);
    }
}

static bool is_in_the_way(const client *client) {
    const admission *admission = &client->clients->admission;
    bool is_awaited = !list_is_empty(&admission->queue);
    bool blocks_lane = admission->holder == client || (admission->parcel && client->parcels.unsent_bytes);
    if (blocks_lane && is_awaited) return true;
    if (client->is_spared) return false;
    size_t bytes = held_bytes(client) + client->parcels.unsent_bytes;
    return admission_is_short(client) ? bytes > SMALL_BYTES : is_awaited && bytes > READ_BYTES;
}

const char *admission_complaint(const client *client) {
    int64_t since_ms = client->clients->host.clock->local_ms - STALL_MS;
    if (!is_in_the_way(client)) return NULL;
    if (client->transport->congested && client->wrote_ms < since_ms)
        return "it does not read its replies, and buffers are short";
    if (client->claim.fed_ms < since_ms && client->claim.fresh_bytes < HEADWAY_BYTES)
        return "it has stalled in a large request or transaction, and buffers are short";
    return NULL;
}
