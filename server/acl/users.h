/* A table of users, by name, and making one from the lines of a file. */
#pragma once

#include "server/acl/user.h"
#include "server/config/user_lines.h"

enum { USER_LIMIT = 65536 };

#define DEFAULT_USER_NAME SLICE("default")

typedef struct users {
    buffer sorted; /* of `user *`. A user stays where it is in memory. */
} users;

static inline size_t users_count(const users *users) { return BUFFER_COUNT(&users->sorted, user *); }

static inline user *users_at(const users *users, size_t index) { return BUFFER_ITEMS(&users->sorted, user *)[index]; }

/* NULL if there is none. */
user *users_find(const users *users, slice name);

/* Applies rules to the user that the first word names, who is made if need be. If it fails, nothing has changed, it
 * returns NULL, and `problem` says why. */
user *users_set(users *users, rule_context context, const slice *words, size_t count, buffer *problem);

void users_remove(users *users, user *removed);
void users_free(users *users);

/* Fills an empty table, to be freed even if this fails. A later line about a user replaces an earlier one, if repeats
 * are allowed. Without a line, the default user may do everything. Where it would need no password, it gets this one.
 */
bool users_load(users *users, rule_context context, const user_lines *lines, bool allows_repeats, slice password,
                buffer *problem);

/* For CONFIG REWRITE, as a user_reviser does it. `filed` has been loaded from the lines. */
void users_revise(const users *running, const users *filed, user_lines *lines, buffer *additions);
