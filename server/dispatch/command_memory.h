/* Enforces `maxmemory` for a single command: estimates what it will add, and evicts that much before it runs. Nothing
 * is evicted for a large write that will do nothing, such as a failed SET NX. */
#pragma once

#include "server/dispatch/call.h"

/* An upper estimate of what the command adds to the data, ignoring what it frees. It is 0 without `maxmemory`. */
size_t command_growth_bytes(const call *call);

/* A closer estimate, which looks at the keys: 0 if the write will fail, and otherwise less the value that it replaces.
 */
size_t command_net_growth_bytes(const call *call);

/* Evicts keys so that a client's command fits. If it returns false, nothing was evicted and the command must get OOM.
 */
bool evict_for_command(const call *call);

/* For a command that adds data without GROWS, because it has to work on a full node: whether the data has taken all
 * that it may exceed `maxmemory` by. What it was over by when the limit was lowered does not count. */
bool overdraft_is_spent(const store *store);

/* Whether a key may be given its first deadline, which makes it larger. Any policy but `noeviction` may then evict it.
 */
bool has_room_for_deadline(const store *store);

/* For `growth_bytes`: what a new key costs apart from its value. */
size_t new_key_bytes(slice key);

/* For `condition_fails` in the row of a command that adds only to a key that exists. */
bool first_key_is_absent(const call *call);
