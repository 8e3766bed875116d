/* Allocation, and the accounting of a node's memory.
 *
 * Every block is charged to a meter, by what the allocator really sets aside for it. Meters form a tree, and a charge
 * counts in every meter up to the root. So a large value or a whole database knows its own size, and handing it to
 * another owner, or to another thread to be freed, is one meter_move.
 *
 * Callers keep each block's size and give it back. Allocation does not fail: a node that the system refuses memory
 * aborts. A NULL meter charges nobody. */
#pragma once

#include "common/basics.h"
#include "common/containers/list.h"

typedef struct meter {
    size_t bytes;
    struct meter *parent;
} meter;

/* Where a node's bytes are. `maxmemory` bounds the data; the rest lives on top of it. */
typedef struct memory_account {
    meter data;    /* entries, values, tables and indexes */
    meter clients; /* connections and their buffers */
    meter links;   /* the backlog, open batches and replication links */
    meter scripts; /* cached scripts, the Lua heap and undo logs */
    meter tls;     /* all that OpenSSL holds, and ciphertext that is waiting */

    /* The node keeps these two up to date. */
    size_t machine_bytes;   /* the container's limit, or else the machine's memory */
    size_t allowance_bytes; /* the bound on all buffers, on top of `maxmemory` */

    list_node shared_values; /* the blobs that keys hold; blob.h keeps it */
} memory_account;

/* The size class that a request for `size` bytes is rounded up to: multiples of 16, then four to each doubling. The
 * allocator is asked for the whole class, since its own classes differ between versions. So a block always has this
 * much room, and one that grows a little at a time is copied only four times in each doubling. */
static inline size_t memory_footprint(size_t size) {
    if (size <= 8) return size ? 8 : 0;
    size_t step = size <= 128 ? 16 : (size_t)1 << (61 - __builtin_clzll(size - 1));
    return (size + step - 1) & ~(step - 1);
}

/* What the allocator is asked for. A sanitizer gets the exact size, so that it sees every overrun. */
static inline size_t memory_block_bytes(size_t size) {
#ifdef LAPSE_JEMALLOC
    return memory_footprint(size);
#else
    return size;
#endif
}

/* Whether a block can be used, and later freed, at another size. */
static inline bool memory_fits_in_place(size_t old_size, size_t new_size) {
    return memory_block_bytes(old_size) == memory_block_bytes(new_size);
}

/* Asks the allocator about each class. Returns the first for which it sets aside more than meters count, or 0. */
size_t memory_undercounted_class(void);

static inline void meter_add(meter *meter, size_t bytes) {
    for (; meter; meter = meter->parent) meter->bytes += bytes;
}

static inline void meter_subtract(meter *meter, size_t bytes) {
    for (; meter; meter = meter->parent) meter->bytes -= bytes;
}

/* Gives the meter, with all that it counts, a new parent or none. */
static inline void meter_move(meter *child, meter *parent) {
    meter_subtract(child->parent, child->bytes);
    child->parent = parent;
    meter_add(parent, child->bytes);
}

void *memory_allocate(meter *meter, size_t size) __attribute__((returns_nonnull));
void *memory_allocate_zeroed(meter *meter, size_t size) __attribute__((returns_nonnull));

/* `block` may be NULL, with an old size of 0. */
void *memory_resize(meter *meter, void *block, size_t old_size, size_t new_size) __attribute__((returns_nonnull));

/* `block` may be NULL. */
void memory_free(meter *meter, void *block, size_t size);

/* Defragmentation. The owner of a block passes it to memory_move, and keeps the address that comes back. The mover
 * decides which blocks are copied to a new address. */
typedef struct mover {
    bool (*wants)(struct mover *mover, const void *block);
    uint64_t moved, kept;
    size_t emptied_bytes; /* of the pages that moves have left unused */
} mover;

/* For `wants`: whether moving the block helps to empty its pages. Never, in a sanitizer's build. */
bool memory_is_misplaced(mover *mover, const void *block);

/* Whether the mover wants the block moved. If so, the owner must call memory_relocate. `block` may be NULL. */
bool mover_wants(mover *mover, const void *block);
void *memory_relocate(void *block, size_t size) __attribute__((returns_nonnull));

/* Returns where the block is now. */
static inline void *memory_move(mover *mover, void *block, size_t size) {
    return mover_wants(mover, block) ? memory_relocate(block, size) : block;
}

/* Starts the threads that give unused pages back to the system and fault new ones in. They would not survive a fork. */
void memory_start_returning(void);

/* Gives back the blocks that this thread has cached. A thread that only frees gets its cache from the first call:
 * without one, it takes a lock for each block. */
void memory_flush_cache(void);

/* Gives unused pages back to the system now, and waits for that. */
void memory_purge(void);

/* The allocator's own figures, for the whole process. All are 0 in a sanitizer's build. */
typedef struct allocator_figures {
    size_t allocated_bytes; /* in blocks */
    size_t active_bytes;    /* in the pages that hold a block: the excess is fragmentation */
    size_t resident_bytes;  /* with unused pages that are not yet given back, and the allocator's records */
} allocator_figures;

/* Takes some tens of microseconds. */
allocator_figures memory_figures(void);

/* To GCC a function that only prefetches has no effect, and it drops the calls. The empty statement gives it one. */
static inline void memory_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}
