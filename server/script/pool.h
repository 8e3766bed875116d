/* Memory for a Lua state. Most of what scripts allocate is small and soon freed, so small blocks are cut from one
 * region, and are then reused by size. The region's size bounds what those lists can waste. Once it is used up, and for
 * larger blocks, malloc serves. */
#pragma once

#include "common/basics.h"

enum { POOL_GRAIN_BYTES = 16, POOL_CLASSES = 32 };

typedef struct pool {
    char *region;
    size_t region_bytes, used_bytes;
    void *free_blocks[POOL_CLASSES]; /* each holds the address of the next */
} pool;

void pool_init(pool *pool);

/* For when all blocks are freed. */
void pool_free(pool *pool);

/* Returns a block that was released, or NULL if there is none of this size. */
void *pool_reuse(pool *pool, size_t size);

/* These two return NULL if the system refuses the memory, and then leave `block` as it is. No size may be 0. */
void *pool_allocate(pool *pool, size_t size);
void *pool_resize(pool *pool, void *block, size_t old_size, size_t new_size);

void pool_release(pool *pool, void *block, size_t size);
