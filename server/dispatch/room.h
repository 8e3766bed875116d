/* Making room for a write before it runs, without evicting for what it will not store. */
#pragma once

#include "server/dispatch/call.h"

/* The most that a command adds to the data, before what it frees is taken off. It is 0 without `maxmemory`. */
size_t room_needed_bytes(const call *call);

/* The same for the data as it is now: nothing if the write is bound to fail, and less what it replaces. */
size_t room_net_bytes(const call *call);

/* For a client's command. If this is false, the command has to be refused, and nothing was evicted for it. */
bool room_make(const call *call);

/* For `growth_bytes`: what a new key costs apart from its value. */
size_t new_key_bytes(slice key);

/* For `is_declined` in the row of a command that adds only to a key that exists. */
bool first_key_is_absent(const call *call);
