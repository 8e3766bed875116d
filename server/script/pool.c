/* Allocates a Lua state's small blocks from one region, with a free list for each size. */
#include "server/script/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { REGION_BYTES = 2 * MIB };

/* A sanitizer's build has no region, so that each block is checked. */
void pool_init(pool *pool) {
    *pool = (struct pool){0};
#ifdef LAPSE_JEMALLOC
    void *region = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return;
    madvise(region, REGION_BYTES, MADV_NOHUGEPAGE); /* a node that runs no scripts touches little of it */
    *pool = (struct pool){region, REGION_BYTES};
#endif
}

void pool_free(pool *pool) {
    if (pool->region) munmap(pool->region, pool->region_bytes);
}

static size_t class_of(size_t size) { return (size - 1) / POOL_GRAIN_BYTES; }

static bool is_in_region(const pool *pool, const void *block) {
    return (uintptr_t)block - (uintptr_t)pool->region < pool->region_bytes;
}

void *pool_reuse(pool *pool, size_t size) {
    size_t class = class_of(size);
    void *block = class < POOL_CLASSES ? pool->free_blocks[class] : NULL;
    if (block) pool->free_blocks[class] = *(void **)block;
    return block;
}

void *pool_allocate(pool *pool, size_t size) {
    void *block = pool_reuse(pool, size);
    if (block) return block;
    size_t class = class_of(size), block_bytes = (class + 1) * POOL_GRAIN_BYTES;
    if (class >= POOL_CLASSES || pool->used_bytes + block_bytes > pool->region_bytes) return malloc(size);
    block = pool->region + pool->used_bytes;
    pool->used_bytes += block_bytes;
    return block;
}

void pool_release(pool *pool, void *block, size_t size) {
    if (!is_in_region(pool, block)) {
        free(block);
        return;
    }
    void **first = &pool->free_blocks[class_of(size)];
    *(void **)block = *first;
    *first = block;
}

void *pool_resize(pool *pool, void *block, size_t old_size, size_t new_size) {
    if (!is_in_region(pool, block)) return realloc(block, new_size);
    if (class_of(old_size) == class_of(new_size)) return block;
    void *moved = pool_allocate(pool, new_size);
    if (!moved) return NULL;
    memcpy(moved, block, MIN(old_size, new_size));
    pool_release(pool, block, old_size);
    return moved;
}
