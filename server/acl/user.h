/* A user: a name, the SHA-256 digests of its passwords, and its rights. It is made by Redis's ACL rules, and prints
 * itself as rules that make it again. */
#pragma once

#include <openssl/sha.h>

#include "server/acl/selector.h"

/* A user's passwords, patterns, command rules and selectors count together. Printed, each takes up to three rules. */
enum { USER_GRANT_LIMIT = 8192, USER_RULE_LIMIT = 4 * USER_GRANT_LIMIT, USER_NAME_LIMIT_BYTES = 4 * KIB };

typedef struct password_digest {
    char hex[2 * SHA256_DIGEST_LENGTH];
} password_digest;

typedef struct user {
    buffer name;
    bool is_enabled, takes_any_password;
    bool skips_sanitizing; /* kept only to be shown: every payload is checked */
    buffer passwords;      /* of `password_digest` */
    buffer selectors;      /* of `selector`: its own rules, and then those in parentheses */
} user;

/* What rules are read against. */
typedef struct rule_context {
    dispatcher *dispatcher;
    bool grants_all_channels; /* to a new selector: `acl-pubsub-default` */
} rule_context;

/* Returns NULL, or why this cannot be a user's name. */
const char *user_name_problem(slice name);

/* It is off, and may do nothing. */
user user_make(slice name, rule_context context);
user user_copy(const user *original);
void user_free(user *user);

/* Applies all of the rules, or none. A selector may be spread over several. If it fails, `problem` says why, without
 * quoting anything that could be a password. */
bool user_apply(user *user, rule_context context, const slice *rules, size_t count, buffer *problem);

/* Makes this its only password. With an empty one it takes any. */
void user_set_password(user *user, slice password);

/* Takes the same time whatever part of the password is right. */
bool user_has_password(const user *user, slice password);

/* Appends its name and its rules, with a space between each two. */
void user_print(const user *user, buffer *text);

static inline size_t user_selector_count(const user *user) { return BUFFER_COUNT(&user->selectors, selector); }

static inline selector *user_selector(const user *user, size_t index) {
    return &BUFFER_ITEMS(&user->selectors, selector)[index];
}

/* As the selectors' functions of the same names, for the selector that is most in favour. */
bool user_is_unrestricted(const user *user);
bool user_allows_key(const user *user, slice key, unsigned rights);
bool user_allows_channel(const user *user, slice channel, bool is_pattern);
denial user_judge(const user *user, const known_command *known, const slice *args, size_t count);
