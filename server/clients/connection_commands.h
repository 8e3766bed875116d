/* The commands about connections. Their context is the clients. */
#pragma once

#include "server/clients/client.h"

/* PING, AUTH, HELLO and the like. */
extern const command_family connection_commands;

/* CLIENT. */
extern const command_family client_commands;

/* Whether the name can be shown in CLIENT LIST. If not, it replies with the error. */
bool client_name_is_valid(call *call, slice name);

void client_set_name(client *client, slice name);

/* For a name, or the name or version of a library. */
bool client_label_is_valid(slice text);
