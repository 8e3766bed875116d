/* What server/commands offers to the rest of the server. Each file in this folder is one family of commands, and
 * shared/ has the code that several use. Commands that need another module, such as CLIENT or SAVE, are in that module.
 */
#pragma once

#include "server/config/config.h"
#include "server/dispatch/dispatcher.h"

/* Registers the families that need nothing but the dispatcher and its store. */
void register_data_commands(dispatcher *dispatcher);

/* The CONFIG command. Register it with the `config` as its context. */
extern const command_family config_commands;

/* Replies with the names of the commands and subcommands in an ACL category. */
void commands_reply_category(call *call, slice category);

/* Every registered command with its summary, as Markdown. */
void commands_print_reference(const dispatcher *dispatcher, buffer *text);
