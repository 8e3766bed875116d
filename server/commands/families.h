/* The commands that need nothing but the dispatcher and its store. */
#pragma once

#include "server/config/config.h"
#include "server/dispatch/dispatcher.h"

void register_data_commands(dispatcher *dispatcher);

/* Its context is the config. */
extern const command_family config_commands;

/* Replies with the names of the commands and subcommands in an ACL category. */
void commands_reply_category(call *call, slice category);

/* Every registered command with its summary, as Markdown. */
void commands_print_reference(const dispatcher *dispatcher, buffer *text);
