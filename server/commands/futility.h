/* Telling beforehand that a write will store nothing, so that no key is evicted for it. */
#pragma once

#include "server/commands/call.h"

/* Whether its key holds another type, or its condition fails. It has no effect, and misses what only the handler finds,
 * such as a malformed option. */
bool write_is_futile(const call *call);

/* For `is_declined` in the row of a command that adds only to a key that exists. */
bool first_key_is_absent(const call *call);
