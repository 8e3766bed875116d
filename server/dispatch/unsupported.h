/* The features of Redis that Lapse lacks. Their commands have no rows, so COMMAND and the reference leave them out. */
#pragma once

#include "common/containers/slice.h"
#include "server/dispatch/command.h"

/* For a request that no row matches: the error that says what is lacking, or else NULL. */
const char *unsupported_error(const slice *args, size_t count);

/* Whether a name such as "hgetdel" or "client|capa" is that of a command of a server after Redis 7.2. */
bool unsupported_is_later(slice name);

/* The few that answer as on a server where the feature is not in use. */
extern const command_family function_commands, routing_commands;
