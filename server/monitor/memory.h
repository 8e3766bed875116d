/* The MEMORY command. */
#pragma once

#include "server/commands/command.h"

extern const command_family memory_commands;
