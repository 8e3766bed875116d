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

/* The replies of COMMAND INFO, kept from the first use: many clients ask for all of them on each connection. It starts
 * zeroed, and no command may be registered or renamed once it is in use. */
typedef struct command_catalog {
    struct descriptions {
        reply text;
        size_t count, starts[COMMAND_LIMIT + 1]; /* by the command's index in the dispatcher */
    } by_protocol[2];
} command_catalog;

void command_catalog_free(command_catalog *catalog);

/* The COMMAND command. Register it with a command_catalog as its context. */
extern const command_family introspection_commands;

/* Replies with the names of the commands and subcommands in an ACL category. */
void commands_reply_category(call *call, slice category);

/* Every registered command with its summary, as Markdown. */
void commands_print_reference(const dispatcher *dispatcher, buffer *text);

/* Finds a command by a name such as "get" or "config|get". NULL if there is none. */
known_command *commands_find_by_name(dispatcher *dispatcher, slice name);
