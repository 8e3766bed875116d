#include "server/dispatch/transaction_memory.h"

#include "server/dispatch/command_memory.h"
#include "server/dispatch/dispatcher.h"
#include "server/dispatch/script_memory.h"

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

/* Every command that a script may call can be undone, because scripts can. */
static bool can_be_undone(const command *row) {
    return !(row->flags & (NOT_IN_SCRIPT | ADMIN)) || row->flags & (RUNS_SCRIPT | UNDOABLE);
}

void transaction_memory_expect(transaction_memory *memory, const call *call) {
    const command *row = call->known->row;
    if (!memory->store->host.options->maxmemory_bytes || !may_grow(row)) return;
    memory->growing_count++;
    memory->is_unpredictable |= row->growth_bytes || row->flags & RUNS_SCRIPT;
    for (size_t i = 1; i < call->count; i++) memory->argument_bytes += call->args[i].length + ARGUMENT_OVERHEAD_BYTES;
}

/* Checks whether what the transaction has added, plus `more_bytes`, can fit. The data may exceed the limit by
 * `excess_bytes`, and by what the transaction's scripts were already allowed to add. */
static memory_check check_growth(const transaction_memory *memory, size_t more_bytes, size_t excess_bytes) {
    store *store = memory->store;
    size_t wanted_bytes = store->used.bytes + more_bytes;
    if (wanted_bytes <= memory->start.used_bytes) return MEMORY_FITS;
    size_t added_bytes = wanted_bytes - memory->start.used_bytes;
    if (added_bytes > memory->budget_bytes) return MEMORY_OVER_BUDGET;

    size_t script_bytes = store->eviction.script_growth_bytes - memory->script_growth_bytes;
    if (added_bytes <= script_bytes) return MEMORY_FITS;
    bool fits = added_bytes - script_bytes <= eviction_limit_bytes(store) &&
                eviction_could_hold(store, memory->start, more_bytes, excess_bytes + script_bytes);
    return fits ? MEMORY_FITS : MEMORY_OVER_LIMIT;
}

void transaction_memory_begin(transaction_memory *memory) {
    store *store = memory->store;
    if (memory->growing_count) {
        memory->start = eviction_mark(store);
        eviction_forget_written(&store->eviction);
        memory->script_growth_bytes = store->eviction.script_growth_bytes;
        memory->budget_bytes = script_budget_bytes(store);
        size_t most_bytes = ARGUMENT_COPIES * memory->argument_bytes + memory->growing_count * COMMAND_OVERHEAD_BYTES;
        memory->is_checked = memory->is_unpredictable || check_growth(memory, most_bytes, 0) != MEMORY_FITS;
        memory->is_undoable = memory->is_checked;
    }
    store_begin_group(store);
    if (memory->is_undoable) store_begin_undo(store);
}

memory_check transaction_memory_commit(transaction_memory *memory, size_t estimated_bytes) {
    memory_check result = check_growth(memory, estimated_bytes, 0);
    if (result != MEMORY_FITS) return result;
    store_keep_changes(memory->store);
    memory->is_undoable = false;
    return MEMORY_FITS;
}

/* Until its end, a transaction may be as far over the limit as a script, because a later command may free what an
 * earlier one added: LPUSH and then LTRIM adds nothing. A command without `growth_bytes` adds about the size of its
 * arguments, so it is not estimated: the next check measures it. */
static memory_check check_midway(const transaction_memory *memory, const call *next) {
    const command *row = next->known->row;
    size_t excess_bytes = memory->store->host.account->allowance_bytes / 2;
    memory_check result = check_growth(memory, row->growth_bytes ? command_growth_bytes(next) : 0, excess_bytes);
    if (result == MEMORY_FITS || !row->growth_bytes) return result;
    return check_growth(memory, command_net_growth_bytes(next), excess_bytes);
}

memory_check transaction_memory_check_slowly(transaction_memory *memory, const call *next) {
    const command *row = next->known->row;
    if (!memory->growing_count && (!memory->is_undoable || transaction_memory_commit(memory, 0) == MEMORY_FITS)) {
        memory->is_checked = false;
        return MEMORY_FITS;
    }
    memory->growing_count -= may_grow(row);
    if (!memory->is_undoable) return row->flags & GROWS ? check_midway(memory, next) : MEMORY_FITS;

    memory_check result = check_midway(memory, next);
    if (result != MEMORY_FITS) return result;
    size_t log_limit_bytes = memory->budget_bytes + ARGUMENT_COPIES * memory->argument_bytes;
    bool keeps_log = can_be_undone(row) && store_undoable_bytes(memory->store) <= log_limit_bytes;
    return keeps_log ? MEMORY_FITS : MEMORY_NEEDS_ESTIMATE;
}

void transaction_memory_end(transaction_memory *memory) {
    store *store = memory->store;
    if (memory->is_undoable) store_roll_back(store);
    store_end_group(store);
    if (memory->argument_bytes && !memory->is_undoable && store->used.bytes > memory->start.used_bytes)
        eviction_after_group(store);
}

void transaction_memory_reply(const transaction_memory *memory, memory_check result, reply *reply) {
    if (result == MEMORY_OVER_BUDGET)
        reply_error(reply, "OOM Transaction would add over %zu bytes (script-max-memory). Its writes were undone.",
                    memory->budget_bytes);
    else
        reply_error(reply, OOM_ERROR " The transaction's writes were undone.");
}

growth_estimate growth_estimate_make(const store *store) {
    return (growth_estimate){0, dictionary_make(sizeof(size_t), store->host.secret, &store->host.account->clients)};
}

void growth_estimate_add(growth_estimate *estimate, const call *call) {
    size_t bytes = command_net_growth_bytes(call);
    if (bytes && call->known->row->flags & GROWS_TO_SIZE) {
        size_t *counted_bytes = dictionary_add(&estimate->by_key, call->args[1]);
        bytes -= MIN(bytes, *counted_bytes);
        *counted_bytes += bytes;
    }
    estimate->bytes += bytes;
}

size_t growth_estimate_finish(growth_estimate *estimate) {
    dictionary_clear(&estimate->by_key);
    return estimate->bytes;
}
