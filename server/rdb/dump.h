/* DUMP and RESTORE, with payloads that Redis and Valkey read and write. */
#pragma once

#include "server/dispatch/command.h"

extern const command_family dump_commands;
