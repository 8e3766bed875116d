/* The MIGRATE command. migration.h does its work. */
#pragma once

#include "server/dispatch/command.h"

/* Its context is the migrations. */
extern const command_family migrate_commands;
