/* The features of Redis that Lapse lacks. Their commands have no rows, so COMMAND and the reference leave them out. */
#pragma once

#include "common/containers/slice.h"

#define REDIS_REPLICA_ERROR "ERR Redis's replication protocol is not supported: only Lapse can follow Lapse"

/* For a request that no row matches: the error that says what is lacking, or else NULL. */
const char *unsupported_error(const slice *args, size_t count);

/* Whether a name such as "hgetdel" or "client|capa" is a command of a server newer than Redis 7.4. Configuration
 * written for such a server may mention it. */
bool is_newer_redis_command(slice name);
