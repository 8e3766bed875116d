/* DUMP and RESTORE, with payloads that Redis and Valkey read and write. */
#pragma once

#include "server/dispatch/call.h"

extern const command_family dump_commands;

/* Appends what DUMP gives for the key. Returns false if its value is damaged. */
bool dump_append_payload(buffer *bytes, const key_ref *key);
