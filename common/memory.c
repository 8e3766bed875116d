/* Metered allocation on jemalloc, or on the system's malloc in a sanitizer's build. */
#include "common/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LAPSE_JEMALLOC
#include <jemalloc/jemalloc.h>

#include "common/pages.h"

/* pages.h asks for huge pages. `thp:always` would give them to the allocator's own records too, and pause for each.
 * One thread does nearly all allocating, so one arena is enough. Larger slabs for the small classes cut the allocator's
 * own records from 3% of the data to under 1%. Growing collections leave whole size classes empty behind them, so
 * unused pages are kept for only half a second. That goes for blocks of over 8 MB too, which jemalloc would give back
 * at once, to have the next one zeroed anew.
 * 7,168 bytes is a list's full leaf, and those are freed by the thousand, at a cost for each slab. */
const char *malloc_conf = "narenas:1,dirty_decay_ms:500,oversize_threshold:0,"
                          "slab_sizes:16-16:2|32-32:4|64-64:8|128-128:8|256-256:8|7168-7168:28";

void memory_start_returning(void) {
    pages_start_advising();
    mallctl("background_thread", NULL, NULL, &(bool){true}, sizeof(bool));
}

void memory_flush_cache(void) { mallctl("thread.tcache.flush", NULL, NULL, NULL, 0); }

void memory_purge(void) {
    memory_flush_cache();
    mallctl("arena.4096.purge", NULL, NULL, NULL, 0); /* MALLCTL_ARENAS_ALL */
}

size_t memory_undercounted_class(void) {
    for (size_t size = memory_footprint(1); size <= 4 * GIB; size = memory_footprint(size + 1))
        if (nallocx(size, 0) != size) return size;
    return 0;
}

static size_t figure(const char *name) {
    size_t value = 0;
    mallctl(name, &value, &(size_t){sizeof value}, NULL, 0);
    return value;
}

allocator_figures memory_figures(void) {
    mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    return (allocator_figures){figure("stats.allocated"), figure("stats.active"), figure("stats.resident")};
}

/* What jemalloc tells of a block's slab, and of all the slabs of its size class. A large block is one full slab. */
typedef struct slab_use {
    const char *filling; /* the slab that the next block of the class comes from */
    size_t free, slots, bytes;
    size_t class_free, class_slots;
} slab_use;

/* jemalloc fills the lowest slab that has room. So moving the blocks of all others that have room packs a size class
 * in one pass, and towards the low addresses, which leaves whole huge pages free. */
bool memory_is_misplaced(mover *mover, const void *block) {
    enum { TOLERATED_PART = 64 };
    static size_t query[3], query_length;
    if (!query_length) {
        query_length = COUNT_OF(query);
        mallctlnametomib("experimental.utilization.query", query, &query_length);
    }
    slab_use use = {0};
    mallctlbymib(query, query_length, &use, &(size_t){sizeof use}, (void *)&block, sizeof block);
    bool has_room = use.free && use.free >= use.slots / TOLERATED_PART;
    bool class_can_shrink = use.class_free >= MAX(use.slots, use.class_slots / TOLERATED_PART);
    if (!has_room || !class_can_shrink || (uintptr_t)block - (uintptr_t)use.filling < use.bytes) return false;
    if (use.free + 1 == use.slots) mover->emptied_bytes += use.bytes;
    return true;
}

/* The thread's cache would hand out the very slots that are being emptied. */
static void *allocate_uncached(size_t size) { return mallocx(size, MALLOCX_TCACHE_NONE); }

static void release_uncached(void *block, size_t size) { sdallocx(block, size, MALLOCX_TCACHE_NONE); }

static void release(void *block, size_t size) { sdallocx(block, size, 0); }
#else
void memory_start_returning(void) {}

void memory_flush_cache(void) {}

void memory_purge(void) {}

size_t memory_undercounted_class(void) { return 0; }

allocator_figures memory_figures(void) { return (allocator_figures){0}; }

static void release(void *block, size_t size) {
    (void)size;
    free(block);
}

bool memory_is_misplaced(mover *mover, const void *block) {
    (void)mover, (void)block;
    return false;
}

static void *allocate_uncached(size_t size) { return malloc(size); }

static void release_uncached(void *block, size_t size) { release(block, size); }
#endif

static void *abort_if_null(void *block, size_t size) {
    if (block) return block;
    fprintf(stderr, "lapsed: the system refused %zu bytes of memory\n", size);
    abort();
}

void *memory_allocate(meter *meter, size_t size) {
    meter_add(meter, memory_footprint(size));
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): only a size of 0 has a class of 0 */
    return abort_if_null(malloc(memory_block_bytes(size)), size);
}

void *memory_allocate_zeroed(meter *meter, size_t size) { return memset(memory_allocate(meter, size), 0, size); }

void *memory_resize(meter *meter, void *block, size_t old_size, size_t new_size) {
    if (block && memory_fits_in_place(old_size, new_size)) return block;
    meter_subtract(meter, memory_footprint(old_size));
    meter_add(meter, memory_footprint(new_size));
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): likewise */
    return abort_if_null(realloc(block, memory_block_bytes(new_size)), new_size);
}

void memory_free(meter *meter, void *block, size_t size) {
    if (!block) return;
    meter_subtract(meter, memory_footprint(size));
    release(block, memory_block_bytes(size));
}

bool mover_wants(mover *mover, const void *block) {
    if (!block) return false;
    bool is_wanted = mover->wants(mover, block);
    ++*(is_wanted ? &mover->moved : &mover->kept);
    return is_wanted;
}

void *memory_relocate(void *block, size_t size) {
    void *moved = memcpy(abort_if_null(allocate_uncached(memory_block_bytes(size)), size), block, size);
    release_uncached(block, memory_block_bytes(size));
    return moved;
}
