/* The name of a script: the SHA-1 of its text, in lower-case hex. */
#pragma once

#include <openssl/sha.h>

#include "common/number.h"
#include "proto/record.h"

_Static_assert(SHA_TEXT_BYTES == 2 * SHA_DIGEST_LENGTH, "two digits to a byte");

static inline slice sha_of(char hex[static SHA_TEXT_BYTES], slice text) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)text.data, text.length, digest);
    return format_hex(hex, (slice){(const char *)digest, sizeof digest});
}
