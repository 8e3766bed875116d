/* An ACL user: a name, the SHA-256 digests of its passwords, and its rights. It is built from Redis's ACL rules, and
 * can be printed as rules that recreate it. */
#pragma once

#include <openssl/sha.h>

#include "server/acl/selector.h"

/* A user's passwords, patterns, command rules and selectors share USER_GRANT_LIMIT. Each prints as at most three rules,
 * so a printed user is within USER_RULE_LIMIT. */
enum { USER_GRANT_LIMIT = 8192, USER_RULE_LIMIT = 4 * USER_GRANT_LIMIT, USER_NAME_LIMIT_BYTES = 4 * KIB };

typedef struct password_digest {
    char hex[2 * SHA256_DIGEST_LENGTH];
} password_digest;

typedef struct user {
    buffer name;
    bool is_enabled, takes_any_password;
    bool skips_sanitizing;  /* only reported: RESTORE checks every payload anyway */
    buffer passwords;       /* of `password_digest` */
    buffer selectors;       /* of `selector`: the root selector, then those in parentheses */
    buffer line;            /* what user_line_of has returned, until the user changes; or empty */
    uint64_t rights_digest; /* of its selectors, to compare them with another node's; 0 if it is unrestricted */
} user;

/* What parsing a rule depends on. */
typedef struct rule_context {
    dispatcher *dispatcher;
    bool grants_all_channels; /* to a new selector: `acl-pubsub-default` */
} rule_context;

/* Returns NULL, or why this cannot be a user's name. */
const char *user_name_problem(slice name);

/* The new user is disabled, and may run no command. */
user user_make(slice name, rule_context context);
user user_copy(const user *original);
void user_free(user *user);

/* Applies all of the rules, or none. A selector in parentheses may span several elements of `rules`. If it fails,
 * `problem` says why, without quoting anything that could be a password. */
bool user_apply(user *user, rule_context context, const slice *rules, size_t count, buffer *problem);

/* Replaces the user's passwords with this one. An empty one means `nopass`. */
void user_set_password(user *user, slice password);

/* Compares in constant time. */
bool user_has_password(const user *user, slice password);

/* Appends the user's name and rules, separated by spaces. */
void user_print(const user *user, buffer *text);

/* The same after "user ", as in ACL LIST and in files. It is valid until the user changes. */
slice user_line_of(user *user);

static inline size_t user_selector_count(const user *user) { return BUFFER_COUNT(&user->selectors, selector); }

static inline selector *user_selector(const user *user, size_t index) {
    return &BUFFER_ITEMS(&user->selectors, selector)[index];
}

/* Like the functions in selector.h, but one selector that allows it is enough. If all deny a request, the denial is
 * that of the selector whose checks got furthest. */
bool user_is_unrestricted(const user *user); /* looks only at the root selector */
bool user_allows_key(const user *user, slice key, unsigned rights);
bool user_allows_channel(const user *user, slice channel, bool is_pattern);
denial user_check(const user *user, const acl_request *request);
