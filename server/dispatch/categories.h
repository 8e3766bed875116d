/* ACL categories, and the groups that commands belong to. A command's categories follow from its group and its flags,
 * adjusted by `categories` and `not_categories` in its row. Users' ACL rules rely on the result being Redis's. */
#pragma once

#include "server/dispatch/dispatcher.h"

enum { CATEGORY_COUNT = 21 };

/* "@keyspace", "@read"…, indexed by the number of the category's bit. */
extern const char *const category_names[CATEGORY_COUNT];

/* The bit of the category with this name, which has no "@" and may be in any letter case, or 0. */
unsigned category_named(slice name);

/* What the commands of a group have in common. */
typedef struct command_group_info {
    const char *name;            /* as COMMAND DOCS gives it */
    unsigned category;           /* or 0 */
    const type_operations *type; /* of the keys that its commands update; NULL if they take any */
} command_group_info;

extern const command_group_info command_groups[];

static inline const command_group_info *command_group_of(const known_command *known) {
    return &command_groups[known->family->group];
}

/* Computes `known_command.categories`. */
unsigned command_categories(const known_command *known);
