/* The allocator that OpenSSL uses, which counts its blocks. */
#include "common/net/tls_memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdlib.h>

static _Atomic size_t counted_bytes;
static bool is_shared;

void tls_memory_share(void) { is_shared = true; }

size_t tls_memory_bytes(void) { return atomic_load_explicit(&counted_bytes, memory_order_relaxed); }

void tls_memory_add(size_t bytes) {
    if (is_shared)
        atomic_fetch_add_explicit(&counted_bytes, bytes, memory_order_relaxed);
    else
        atomic_store_explicit(&counted_bytes, tls_memory_bytes() + bytes, memory_order_relaxed);
}

/* OpenSSL keeps no sizes, so the allocator is asked for them. */
static void release(void *block, const char *file, int line) {
    (void)file, (void)line;
    tls_memory_add(-malloc_usable_size(block));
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
    tls_memory_add(malloc_usable_size(resized) - old_bytes);
    return resized;
}

static void *allocate(size_t size, const char *file, int line) {
    (void)file, (void)line;
    void *block = size ? malloc(size) : NULL;
    tls_memory_add(malloc_usable_size(block));
    return block;
}

void tls_memory_start_counting(void) { CRYPTO_set_mem_functions(allocate, resize, release); }
