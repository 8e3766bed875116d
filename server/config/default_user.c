#include "server/config/default_user.h"

#include <openssl/sha.h>

enum { DIGEST_DIGITS = 2 * SHA256_DIGEST_LENGTH };

static bool take(slice *rest, const char *words) {
    bool is_next = slice_is(slice_first(*rest, strlen(words)), words);
    if (is_next) *rest = slice_after(*rest, strlen(words));
    return is_next;
}

static bool take_password(slice *rest, default_user *user) {
    if (take(rest, "nopass")) return true;
    if (!take(rest, "#") || rest->length < DIGEST_DIGITS) return false;
    slice_copy(user->digest, slice_first(*rest, DIGEST_DIGITS));
    *rest = slice_after(*rest, DIGEST_DIGITS);
    return strspn(user->digest, "0123456789abcdef") == DIGEST_DIGITS;
}

/* The optional words are those that only some versions write. */
static bool is_built_in(slice rest, default_user *user) {
    if (!take(&rest, "default on")) return false;
    take(&rest, " sanitize-payload");
    if (!take(&rest, " ") || !take_password(&rest, user)) return false;
    take(&rest, " sanitize-payload");
    if (!take(&rest, " ~*")) return false;
    take(&rest, " &*");
    take(&rest, " alldbs");
    return slice_is(rest, " +@all");
}

const char *default_user_parse(void *value, slice text) {
    default_user user = {0};
    if (text.length && !is_built_in(text, &user)) return "Lapse has no users yet, only 'requirepass'";
    *(default_user *)value = user;
    return NULL;
}

void default_user_format(const void *value, buffer *text) {
    const default_user *user = value;
    if (*user->digest) buffer_print(text, "default on #%s ~* &* +@all", user->digest);
}

bool default_user_agrees(const default_user *user, slice password) {
    if (!*user->digest) return true;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)password.data, password.length, digest);
    buffer hex = {0};
    for (size_t i = 0; i < sizeof digest; i++) buffer_print(&hex, "%02x", digest[i]);
    bool agrees = password.length && slice_equals(buffer_slice(&hex), slice_of(user->digest));
    buffer_free(&hex);
    return agrees;
}
