#include "server/dispatch/command_memory.h"

#include "server/dispatch/categories.h"

/* What an argument may cost in the store beyond its bytes: a header, a deadline, a slot. */
enum { ARGUMENT_OVERHEAD_BYTES = 16 };

/* For a write smaller than this, keys are evicted without checking that it will succeed. If it fails, the next write
 * uses the memory. */
enum { SMALL_WRITE_BYTES = KIB };

static bool has_wrong_type(const known_command *known, const entry *found) {
    const command_group_info *group = command_group_of(known);
    return group->type && group->type != operations_of(entry_type(found));
}

bool first_key_is_absent(const call *call) { return !call_inspect(call, call->args[1]); }

/* Whether the write will do nothing, because its key holds another type or its condition fails. Errors that only the
 * handler finds, such as a malformed option, are missed. */
static bool will_do_nothing(const call *call, const request_keys *keys) {
    const known_command *known = call->known;
    if (known->row->condition_fails && known->row->condition_fails(call)) return true;

    /* A second run means a source and a target, whose types need not agree. */
    if (keys->run_count != 1) return false;
    key_run run = keys->runs[0];
    bool only_creates = run.flags == KEY_CREATED;
    if (!only_creates && !(run.flags & KEY_RW)) return false;
    for (size_t at = run.first; at < run.end; at += run.step) {
        const entry *found = call_inspect(call, call->args[at]);
        if (found && (only_creates || has_wrong_type(known, found))) return true;
    }
    return false;
}

/* A command that announces `set` replaces the keys that it updates, even if it reads or compares them first. */
static bool replaces_keys(const command *row, const key_run *run) {
    return run->flags == KEY_REPLACED || (row->event == EVENT_SET && run->flags & KEY_UPDATE);
}

/* The largest value that the command overwrites. Only one is counted, because a request may name a key twice. A hash
 * with dead fields is not, since making room may remove those, which moves it. */
static replaced_key largest_replaced(const call *call, const request_keys *keys) {
    const keyspace *keyspace = call->store->keyspaces[call->session->database];
    replaced_key largest = {0};
    for (const key_run *run = keys->runs; run < keys->runs + keys->run_count; run++) {
        if (!replaces_keys(call->known->row, run)) continue;
        for (size_t at = run->first; at < run->end; at += run->step) {
            const entry *found = call_inspect(call, call->args[at]);
            size_t bytes =
                found && !has_dead_field(found, call->store->now->ms) ? keyspace_entry_bytes(keyspace, found) : 0;
            if (bytes > largest.bytes) largest = (replaced_key){found, bytes};
        }
    }
    return largest;
}

bool overdraft_is_spent(const store *store) {
    return store->host.options->maxmemory_bytes &&
           eviction_overdraft_bytes(store) >= store->host.account->allowance_bytes / 2;
}

bool has_room_for_deadline(const store *store) {
    return store->host.options->policy != NO_EVICTION || !overdraft_is_spent(store);
}

size_t new_key_bytes(slice key) { return memory_footprint(entry_size_for(key.length, false, LARGE_VALUE)); }

size_t command_growth_bytes(const call *call) {
    const command *row = call->known->row;
    if (!(row->flags & GROWS) || !call->store->host.options->maxmemory_bytes) return 0;
    if (row->growth_bytes) return row->growth_bytes(call);
    size_t bytes = 0;
    for (size_t i = 1; i < call->count; i++) bytes += call->args[i].length + ARGUMENT_OVERHEAD_BYTES;
    return memory_footprint(bytes);
}

size_t command_net_growth_bytes(const call *call) {
    size_t bytes = command_growth_bytes(call);
    if (bytes < SMALL_WRITE_BYTES) return bytes;
    request_keys keys = request_find_keys(call->known, call->args, call->count);
    if (will_do_nothing(call, &keys)) return 0;
    size_t replaced_bytes = largest_replaced(call, &keys).bytes;
    return bytes - MIN(bytes, replaced_bytes);
}

static bool make_room(const call *call, size_t bytes) {
    if (bytes < SMALL_WRITE_BYTES) return eviction_make_room(call->store, bytes);
    request_keys keys = request_find_keys(call->known, call->args, call->count);
    if (will_do_nothing(call, &keys)) return eviction_can_fit(call->store, bytes);
    return eviction_make_room_replacing(call->store, bytes, largest_replaced(call, &keys));
}

/* Commands in a transaction are checked during EXEC instead. A script may turn out only to read, so it is never refused
 * here, but keys are evicted before it if the data is over the limit. */
bool evict_for_command(const call *call) {
    unsigned flags = call->known->row->flags;
    if (!(flags & (GROWS | RUNS_SCRIPT)) || call->session->transaction.is_open) return true;
    return make_room(call, command_growth_bytes(call)) || flags & RUNS_SCRIPT;
}
