/* The allocator that OpenSSL uses, which charges its blocks to a meter. */
#include "common/net/tls_memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

static meter counted;

/* OpenSSL keeps no sizes, so the allocator is asked for them. */
static void release(void *block, const char *file, int line) {
    (void)file, (void)line;
    meter_subtract(&counted, malloc_usable_size(block));
    free(block);
}

static void *resize(void *block, size_t size, const char *file, int line) {
    if (!size) {
        release(block, file, line);
        return NULL;
    }
    size_t old_bytes = malloc_usable_size(block);
    void *resized = realloc(block, size);
    if (!resized) return NULL;
    meter_subtract(&counted, old_bytes);
    meter_add(&counted, malloc_usable_size(resized));
    return resized;
}

static void *allocate(size_t size, const char *file, int line) { return resize(NULL, size, file, line); }

meter *tls_memory_start_counting(void) {
    CRYPTO_set_mem_functions(allocate, resize, release);
    return &counted;
}
