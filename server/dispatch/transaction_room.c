#include "server/dispatch/transaction_room.h"

#include "server/dispatch/dispatcher.h"
#include "server/dispatch/room.h"
#include "server/dispatch/script_room.h"

enum {
    /* An argument can be held in the data, in the undo log and in a record, and the allocator rounds each up. */
    ARGUMENT_COPIES = 4,
    ARGUMENT_OVERHEAD_BYTES = 32,
    /* A command may also grow a table by a segment, or give a collection its large form. */
    COMMAND_OVERHEAD_BYTES = 32 * KIB,
};

static bool may_grow(const command *row) {
    return row->flags & GROWS || (row->flags & (RUNS_SCRIPT | READS)) == RUNS_SCRIPT;
}

/* What a script may call can be undone, since a script can. */
static bool can_be_undone(const command *row) {
    return !(row->flags & (NOT_IN_SCRIPT | ADMIN)) || row->flags & (RUNS_SCRIPT | UNDOABLE);
}

void transaction_room_expect(transaction_room *room, const call *call) {
    const command *row = call->known->row;
    if (!room->store->host.options->maxmemory_bytes || !may_grow(row)) return;
    room->growing_count++;
    room->is_unpredictable |= row->growth_bytes || row->flags & RUNS_SCRIPT;
    for (size_t i = 1; i < call->count; i++) room->argument_bytes += call->args[i].length + ARGUMENT_OVERHEAD_BYTES;
}

/* Judges what the transaction has added, with `more_bytes` on top. What its scripts were allowed to add is let off. */
static room_verdict judge_growth(const transaction_room *room, size_t more_bytes, size_t overdraft_bytes) {
    store *store = room->store;
    size_t wanted_bytes = store->used.bytes + more_bytes;
    if (wanted_bytes <= room->start.used_bytes) return ROOM_ENOUGH;
    size_t added_bytes = wanted_bytes - room->start.used_bytes;
    if (added_bytes > room->budget_bytes) return ROOM_OVER_BUDGET;

    size_t script_bytes = store->eviction.script_growth_bytes - room->script_growth_bytes;
    if (added_bytes <= script_bytes) return ROOM_ENOUGH;
    bool fits = added_bytes - script_bytes <= eviction_limit_bytes(store) &&
                eviction_could_hold(store, room->start, more_bytes, overdraft_bytes + script_bytes);
    return fits ? ROOM_ENOUGH : ROOM_LACKING;
}

void transaction_room_begin(transaction_room *room) {
    store *store = room->store;
    if (room->growing_count) {
        room->start = eviction_mark(store);
        eviction_forget_written(&store->eviction);
        room->script_growth_bytes = store->eviction.script_growth_bytes;
        room->budget_bytes = script_budget_bytes(store);
        size_t most_bytes = ARGUMENT_COPIES * room->argument_bytes + room->growing_count * COMMAND_OVERHEAD_BYTES;
        room->is_checked = room->is_unpredictable || judge_growth(room, most_bytes, 0) != ROOM_ENOUGH;
        room->is_undoable = room->is_checked;
    }
    store_begin_group(store);
    if (room->is_undoable) store_begin_undo(store);
}

room_verdict transaction_room_commit(transaction_room *room, size_t forecast_bytes) {
    room_verdict verdict = judge_growth(room, forecast_bytes, 0);
    if (verdict != ROOM_ENOUGH) return verdict;
    store_keep_changes(room->store);
    room->is_undoable = false;
    return ROOM_ENOUGH;
}

/* Until its end, a transaction may be as far over the limit as a script, because a later command may free what an
 * earlier one added: LPUSH and then LTRIM adds nothing. A command that adds about the size of its arguments is judged
 * afterwards, which is exact. */
static room_verdict judge_midway(const transaction_room *room, const call *next) {
    const command *row = next->known->row;
    size_t overdraft_bytes = room->store->host.account->allowance_bytes / 2;
    room_verdict verdict = judge_growth(room, row->growth_bytes ? room_needed_bytes(next) : 0, overdraft_bytes);
    if (verdict == ROOM_ENOUGH || !row->growth_bytes) return verdict;
    return judge_growth(room, room_net_bytes(next), overdraft_bytes);
}

room_verdict transaction_room_judge(transaction_room *room, const call *next) {
    const command *row = next->known->row;
    if (!room->growing_count && (!room->is_undoable || transaction_room_commit(room, 0) == ROOM_ENOUGH)) {
        room->is_checked = false;
        return ROOM_ENOUGH;
    }
    room->growing_count -= may_grow(row);
    if (!room->is_undoable) return row->flags & GROWS ? judge_midway(room, next) : ROOM_ENOUGH;

    room_verdict verdict = judge_midway(room, next);
    if (verdict != ROOM_ENOUGH) return verdict;
    size_t log_limit_bytes = room->budget_bytes + ARGUMENT_COPIES * room->argument_bytes;
    bool keeps_log = can_be_undone(row) && store_undoable_bytes(room->store) <= log_limit_bytes;
    return keeps_log ? ROOM_ENOUGH : ROOM_NEEDS_FORECAST;
}

void transaction_room_end(transaction_room *room) {
    store *store = room->store;
    if (room->is_undoable) store_roll_back(store);
    store_end_group(store);
    if (room->argument_bytes && !room->is_undoable && store->used.bytes > room->start.used_bytes)
        eviction_after_group(store);
}

void transaction_room_reply(const transaction_room *room, room_verdict verdict, reply *reply) {
    if (verdict == ROOM_OVER_BUDGET)
        reply_error(reply, "OOM Transaction would add over %zu bytes (script-max-memory). Its writes were undone.",
                    room->budget_bytes);
    else
        reply_error(reply, OOM_ERROR " The transaction's writes were undone.");
}

growth_forecast growth_forecast_make(const store *store) {
    return (growth_forecast){0, dictionary_make(sizeof(size_t), store->host.secret, &store->host.account->clients)};
}

void growth_forecast_add(growth_forecast *forecast, const call *call) {
    size_t bytes = room_net_bytes(call);
    if (bytes && call->known->row->flags & GROWS_TO_SIZE) {
        size_t *counted_bytes = dictionary_add(&forecast->by_key, call->args[1]);
        bytes -= MIN(bytes, *counted_bytes);
        *counted_bytes += bytes;
    }
    forecast->bytes += bytes;
}

size_t growth_forecast_finish(growth_forecast *forecast) {
    dictionary_clear(&forecast->by_key);
    return forecast->bytes;
}
