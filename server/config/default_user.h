/* The `user` directive, as far as Lapse takes it. Redis writes its built-in user into any file that it rewrites, with
 * the SHA-256 of `requirepass` if there is one. Such a line says nothing new, and is accepted. */
#pragma once

#include "common/buffer.h"

typedef struct default_user {
    char digest[65]; /* of its password, in hex; empty if it has none */
} default_user;

/* For the option's row. Each `user` line adds to the others rather than replacing them, so it is judged at once. */
const char *default_user_parse(void *value, slice text);
void default_user_format(const void *value, buffer *text);

/* Whether the line asks for no password that `requirepass` does not. */
bool default_user_agrees(const default_user *user, slice password);
