/* The check that EXPIRE shares with GETEX. */
#pragma once

#include "server/dispatch/call.h"

/* A key's first deadline takes memory, but has to be possible on a full node. If the data is too far over the limit for
 * this deadline, this replies with OOM and returns false. */
bool call_admits_deadline(call *call, const key_ref *key, int64_t deadline_ms);
