#include "server/dispatch/script_memory.h"

#include "server/dispatch/dispatcher.h"

size_t script_budget_bytes(const store *store) {
    const int64_t *configured_bytes = store->eviction.script_max_memory_bytes;
    if (configured_bytes && *configured_bytes) return (size_t)*configured_bytes;
    size_t maxmemory_bytes = (size_t)store->host.options->maxmemory_bytes;
    return maxmemory_bytes ? MAX(maxmemory_bytes / 4, 64 * MIB) : GIB;
}

bool script_memory_admits_start(store *store) {
    return store->journal.undo.depth || eviction_could_hold(store, eviction_mark(store), 0, 0);
}

static bool is_in_undoable_transaction(const store *store) { return store->journal.undo.depth > 1; }

bool script_memory_admits_write(script_memory *memory, const call *call, size_t growth_bytes) {
    store *store = call->store;
    if (memory->has_written || !store->host.options->maxmemory_bytes) return true;
    memory->start = eviction_mark(store);
    memory->removals = store->journal.removals;
    memory->first_write_did_not_fit =
        call->known->row->flags & GROWS && !memory->allows_oom &&
        (growth_bytes > eviction_limit_bytes(store) || !eviction_could_hold(store, memory->start, growth_bytes, 0));
    memory->has_written = !memory->first_write_did_not_fit || is_in_undoable_transaction(store);
    return memory->has_written;
}

bool script_memory_admits_result(const script_memory *memory, store *store) {
    if (!memory->has_written || store->used.bytes <= memory->start.used_bytes) return true;
    size_t growth_bytes = store->used.bytes - memory->start.used_bytes;
    bool has_removed = store->journal.removals != memory->removals;
    size_t excess_bytes = store->host.account->allowance_bytes / (has_removed ? 2 : 4);
    if (memory->first_write_did_not_fit || !eviction_could_hold(store, memory->start, 0, excess_bytes))
        return is_in_undoable_transaction(store);
    store->eviction.script_growth_bytes += growth_bytes;
    return true;
}
