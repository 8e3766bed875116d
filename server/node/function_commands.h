/* FUNCTION, which spans the function engine, the store's libraries and the RDB format. */
#pragma once

#include "server/dispatch/command.h"

/* Its context is the function engine. */
extern const command_family function_commands;
