/* The table of ACL users, sorted by name, and loading it from configuration lines. */
#pragma once

#include "server/acl/user.h"
#include "server/config/user_lines.h"

enum { USER_LIMIT = 65536 };

#define DEFAULT_USER_NAME SLICE("default")

typedef struct users {
    buffer sorted; /* of `user *`, so that a user's address never changes */
} users;

static inline size_t users_count(const users *users) { return BUFFER_COUNT(&users->sorted, user *); }

static inline user *users_at(const users *users, size_t index) { return BUFFER_ITEMS(&users->sorted, user *)[index]; }

/* NULL if there is none. */
user *users_find(const users *users, slice name);

/* Applies the rules in `words[1]` onwards to the user named `words[0]`, creating it if needed. If it fails, nothing has
 * changed, it returns NULL, and `problem` says why. */
user *users_set(users *users, rule_context context, const slice *words, size_t count, buffer *problem);

void users_remove(users *users, user *removed);
void users_free(users *users);

/* Fills an empty table, which the caller must free even on failure. With `allows_repeats`, a later line for a user
 * replaces an earlier one. If no line names the default user, it may do everything. If the default user would need no
 * password, it gets `password`. With `findings`, it goes on behind a line that is wrong. */
bool users_load(users *users, rule_context context, const user_lines *lines, bool allows_repeats, slice password,
                buffer *problem, findings *findings);

/* For CONFIG REWRITE: updates `lines` and fills `additions` so that they describe the `running` users. `filed` holds
 * the users that `lines` describe now. */
void users_revise(const users *running, const users *filed, user_lines *lines, buffer *additions);
