/* The commands about connections. Their context is the clients. */
#pragma once

#include "server/clients/client.h"

/* PING, AUTH, HELLO and the like. */
extern const command_family connection_commands;

/* CLIENT. */
extern const command_family client_commands;

/* Replies with the error if the name cannot stand in CLIENT LIST. */
bool client_name_is_valid(call *call, slice name);

void client_set_name(client *client, slice name);
