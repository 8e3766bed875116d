/* Enforces `maxmemory` for scripts.
 *
 * A script that got OOM half-way could lose what it had taken from another key. So only its first write can be refused.
 * After that the script runs to its end, within `script-max-memory`, and is then kept or undone as a whole.
 *
 * Scripts may leave the data over the limit by a quarter of `buffer-allowance`. Scripts that also remove data may use
 * half, so that producers cannot stop a consumer from draining a queue.
 *
 * Inside a transaction that can be undone, a script is never refused or undone for lack of memory. Its excess counts
 * against the transaction, which is then undone as a whole. */
#pragma once

#include "server/dispatch/call.h"

#define SCRIPT_OOM_ERROR "OOM command not allowed when used memory > 'maxmemory'. The script's writes were undone."

/* The state of one run of a script. Zero it, and set `allows_oom`. */
typedef struct script_memory {
    bool allows_oom; /* the script has `allow-oom`: not even its first write is refused */
    bool has_written;
    bool first_write_did_not_fit; /* its first write did not fit, but ran because of the transaction */
    data_mark start;              /* the data's size at the first write */
    uint64_t removals;            /* the journal's count at the first write */
} script_memory;

/* The effective value of `script-max-memory`. Under `maxmemory` it also limits what a transaction adds. */
size_t script_budget_bytes(const store *store);

/* Whether a script may start whose shebang has neither `no-writes` nor `allow-oom`. Call it before store_begin_undo. */
bool script_memory_admits_start(store *store);

/* Call it before each command with WRITES, with its command_growth_bytes. If it returns false, reply with OOM_ERROR. */
bool script_memory_admits_write(script_memory *memory, const call *call, size_t growth_bytes);

/* Call it when the script has ended within its budget and can still be undone. If it returns false, roll the script
 * back and reply with SCRIPT_OOM_ERROR. */
bool script_memory_admits_result(const script_memory *memory, store *store);
