/* The name of a script: the SHA-1 of its text, in lower-case hex. */
#pragma once

#include <openssl/sha.h>

#include "proto/record.h"

_Static_assert(SHA_TEXT_BYTES == 2 * SHA_DIGEST_LENGTH, "two digits to a byte");

static inline slice sha_of(char hex[static SHA_TEXT_BYTES], slice text) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)text.data, text.length, digest);
    for (size_t i = 0; i < SHA_DIGEST_LENGTH; i++) {
        hex[2 * i] = "0123456789abcdef"[digest[i] >> 4];
        hex[2 * i + 1] = "0123456789abcdef"[digest[i] & 15];
    }
    return (slice){hex, SHA_TEXT_BYTES};
}
