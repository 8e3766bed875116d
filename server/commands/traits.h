/* What Redis calls a command's flags and its ACL categories. Both follow from its row and its family. */
#pragma once

#include "server/commands/dispatcher.h"

enum { TRAIT_LIMIT = 24 };

typedef struct traits {
    const char *names[TRAIT_LIMIT];
    size_t count;
} traits;

/* "write", "fast"… */
traits command_flags(const known_command *known);

/* "@write", "@string"… */
traits command_categories(const known_command *known);

/* How it uses its keys, at most: "RO", "access"… */
traits command_key_flags(const known_command *known);
