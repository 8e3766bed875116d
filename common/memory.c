#include "common/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LAPSE_JEMALLOC
#include <jemalloc/jemalloc.h>

/* Huge pages spare a lookup most of its TLB misses, and are safe because nothing forks. One thread allocates, so one
 * arena does. Larger slabs for the small classes cut the allocator's own records from 3% of the data to under 1%.
 * Growing collections leave whole size classes empty behind them, so unused pages are kept for only half a second. */
const char *malloc_conf =
    "thp:always,narenas:1,dirty_decay_ms:500,slab_sizes:16-16:2|32-32:4|64-64:8|128-128:8|256-256:8";

void memory_start_returning(void) { mallctl("background_thread", NULL, NULL, &(bool){true}, sizeof(bool)); }

void memory_purge(void) {
    mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    mallctl("arena.4096.purge", NULL, NULL, NULL, 0); /* MALLCTL_ARENAS_ALL */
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

static void release(void *block, size_t size) { sdallocx(block, size, 0); }
#else
void memory_start_returning(void) {}

void memory_purge(void) {}

allocator_figures memory_figures(void) { return (allocator_figures){0}; }

static void release(void *block, size_t size) {
    (void)size;
    free(block);
}
#endif

static void *granted(void *block, size_t size) {
    if (block) return block;
    fprintf(stderr, "lapsed: the system refused %zu bytes of memory\n", size);
    abort();
}

void *memory_allocate(meter *meter, size_t size) {
    meter_add(meter, memory_footprint(size));
    return granted(malloc(size), size);
}

void *memory_allocate_zeroed(meter *meter, size_t size) { return memset(memory_allocate(meter, size), 0, size); }

void *memory_resize(meter *meter, void *block, size_t old_size, size_t new_size) {
    if (block && memory_fits_in_place(old_size, new_size)) return block;
    meter_subtract(meter, memory_footprint(old_size));
    meter_add(meter, memory_footprint(new_size));
    return granted(realloc(block, new_size), new_size);
}

void memory_free(meter *meter, void *block, size_t size) {
    if (!block) return;
    meter_subtract(meter, memory_footprint(size));
    release(block, size);
}
