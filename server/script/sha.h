/* The name of a script: the SHA-1 of its text, in lower-case hex. */
#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "common/invariant.h"
#include "common/number.h"
#include "proto/record.h"

_Static_assert(SHA_TEXT_BYTES == 2 * SHA_DIGEST_LENGTH, "two digits to a byte");

/* OpenSSL takes longer to find an algorithm than to hash a script, so the caller keeps a context. It starts as NULL,
 * and is freed with EVP_MD_CTX_free. */
static inline slice sha_of(EVP_MD_CTX **hasher, char hex[static SHA_TEXT_BYTES], slice text) {
    const EVP_MD *algorithm = *hasher ? NULL : EVP_sha1();
    if (algorithm) *hasher = EVP_MD_CTX_new();
    unsigned char digest[SHA_DIGEST_LENGTH];
    bool is_hashed = *hasher && EVP_DigestInit_ex2(*hasher, algorithm, NULL) &&
                     EVP_DigestUpdate(*hasher, text.data, text.length) && EVP_DigestFinal_ex(*hasher, digest, NULL);
    INVARIANT(is_hashed);
    return format_hex(hex, (slice){(const char *)digest, sizeof digest});
}
