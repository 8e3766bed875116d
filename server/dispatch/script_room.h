/* The memory limit as it applies to scripts.
 *
 * A script that was refused a write half-way could lose what it had taken from another key. So only its first write can
 * be refused. After that the script runs to its end, within its budget, and is then kept or undone whole.
 *
 * What scripts leave over the limit is their overdraft. It may reach a quarter of the buffer allowance, and half of it
 * through scripts that also remove data, so that producers cannot keep a queue from being drained.
 *
 * In a transaction that can be undone, a script is never refused or undone for lack of room. What it should not have
 * added counts as the transaction's, which is then undone as a whole. */
#pragma once

#include "server/dispatch/call.h"

#define SCRIPT_OOM_ERROR "OOM command not allowed when used memory > 'maxmemory'. The script's writes were undone."

/* For one run of a script. It starts zeroed, but for `allows_oom`. */
typedef struct script_room {
    bool allows_oom; /* the script's flag: not even its first write is refused */
    bool has_written;
    bool lacks_room; /* for its first write, which ran because the script is in a transaction */
    data_mark start; /* this and the next are as of its first write */
    uint64_t removals;
} script_room;

/* What `script-max-memory` comes to. It also bounds what a transaction adds under `maxmemory`. */
size_t script_budget_bytes(const store *store);

/* Before its savepoint: whether a script may start whose shebang says that it writes, and lacks `allow-oom`. */
bool script_room_admits_start(store *store);

/* Before each command with WRITES, given its room_needed_bytes. If this is false, the command gets OOM_ERROR. */
bool script_room_admits_write(script_room *room, const call *call, size_t growth_bytes);

/* When the script has ended within its budget, and still has its savepoint. If this is false, the script has to be
 * rolled back, and answered with SCRIPT_OOM_ERROR. */
bool script_room_admits_result(const script_room *room, store *store);
