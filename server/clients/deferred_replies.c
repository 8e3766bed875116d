#include "server/clients/deferred_replies.h"

#include "server/clients/clients.h"

#define UNSEALED UINT64_MAX

/* Where writes are refused, a script or transaction cannot have made one. */
bool deferred_replies_applies(const call *call) {
    if (!call->known || dispatcher_write_refusal(call->dispatcher)) return false;
    const transaction *transaction = &call->session->transaction;
    if (transaction->is_open) return transaction->may_write && call->known->row->flags & RUNS_TRANSACTION;
    return command_may_write(call->known->row) && !(call->known->row->flags & MAY_REPLICATE);
}

void deferral_add(deferral *deferral, uint64_t position, int64_t now_ms) {
    if (deferral->count == COUNT_OF(deferral->parts))
        deferral->parts[1].offset = UNSEALED;
    else if (!deferral->count || deferral->parts[0].offset != UNSEALED)
        deferral->parts[deferral->count++] = (deferred_part){position, UNSEALED, now_ms};
}

bool deferral_advance(deferral *deferral, uint64_t offset, uint64_t safe_offset) {
    size_t count = deferral->count;
    deferred_part *last = &deferral->parts[count - 1];
    if (last->offset == UNSEALED) last->offset = offset;
    for (; deferral->count && deferral->parts[0].offset <= safe_offset; deferral->count--)
        deferral->parts[0] = deferral->parts[1];
    if (!deferral->count) list_remove(&deferral->in_deferred);
    return deferral->count != count;
}

void deferred_replies_add(client *client, uint64_t position) {
    deferral_add(&client->deferral, position, client->clients->host.clock->local_ms);
    if (client->state != CLIENT_IS_KILLED) list_append(&client->clients->deferred.held, &client->deferral.in_deferred);
}

void deferred_replies_advance(clients *clients, uint64_t offset, uint64_t safe_offset, int64_t patience_ms) {
    clients->deferred.safe_offset = safe_offset;
    list_each (each, &clients->deferred.held, client, deferral.in_deferred) {
        deferral *deferral = &each->deferral;
        if (deferral_advance(deferral, offset, safe_offset)) client_touch(each);
        if (deferral->count && clients->host.clock->local_ms - deferral->parts[0].since_ms > patience_ms)
            client_kill(each, "its write has not become safe in time");
    }
}

void deferred_replies_give_up(clients *clients, const char *reason) {
    if (clients->deferred.writer) client_kill(clients->deferred.writer, reason);
    list_each (each, &clients->deferred.held, client, deferral.in_deferred) {
        list_remove(&each->deferral.in_deferred);
        client_kill(each, reason);
    }
}
