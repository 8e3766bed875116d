#include "server/clients/holding.h"

#include "server/clients/clients.h"

#define UNSEALED UINT64_MAX

/* Where writes are refused, a script or transaction cannot have made one. */
bool holding_applies(const call *call) {
    if (!call->known || call->store->is_replica || call->dispatcher->lacks_voters) return false;
    const transaction *transaction = &call->session->transaction;
    if (transaction->is_open) return transaction->may_write && strcmp(call->known->name, "exec") == 0;
    return command_may_write(call->known->row) && !(call->known->row->flags & MAY_REPLICATE);
}

void holding_add(client *client, uint64_t position) {
    hold *hold = &client->hold;
    if (hold->count == COUNT_OF(hold->parts))
        hold->parts[1].offset = UNSEALED;
    else if (!hold->count || hold->parts[0].offset != UNSEALED)
        hold->parts[hold->count++] = (held_part){position, UNSEALED, client->clients->host.clock->local_ms};
    list_append(&client->clients->holding.held, &hold->in_held);
}

void holding_advance(clients *clients, uint64_t offset, uint64_t safe_offset, int64_t patience_ms) {
    clients->holding.safe_offset = safe_offset;
    list_each (each, &clients->holding.held, client, hold.in_held) {
        hold *hold = &each->hold;
        held_part *last = &hold->parts[hold->count - 1];
        if (last->offset == UNSEALED) last->offset = offset;
        for (; hold->count && hold->parts[0].offset <= safe_offset; hold->count--) {
            hold->parts[0] = hold->parts[1];
            client_touch(each);
        }
        if (!hold->count)
            list_remove(&hold->in_held);
        else if (clients->host.clock->local_ms - hold->parts[0].since_ms > patience_ms)
            client_kill(each, "its write has not become safe in time");
    }
}

void holding_give_up(clients *clients, const char *reason) {
    list_each (each, &clients->holding.held, client, hold.in_held) {
        list_remove(&each->hold.in_held);
        client_kill(each, reason);
    }
}
