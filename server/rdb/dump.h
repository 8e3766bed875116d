/* DUMP and RESTORE, with payloads that Redis and Valkey read and write. */
#pragma once

#include "server/dispatch/call.h"

extern const command_family dump_commands;

/* Appends what DUMP gives for the key. Returns false if its value is damaged, and then leaves out the footer, so that
 * no server would take the payload. */
bool dump_append_payload(buffer *bytes, const key_ref *key);
