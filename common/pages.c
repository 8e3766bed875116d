/* jemalloc's extent hooks, which count the unused bytes in each 2 MB range and advise the kernel on huge pages. */
#include "common/pages.h"

#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "common/basics.h"
#include "common/invariant.h"

enum {
    RANGE_BYTES = 2 * MIB,
    TOLERATED_HOLE_BYTES = RANGE_BYTES / 32,
    /* Ranges that lie 1 TB apart share a count, which can only make the advice worse. */
    RANGE_LIMIT = 1 << 19,
    /* Each may cut a mapping in three, and by default a process gets 65,530 mappings. */
    SPARSE_LIMIT = 24000,
};

typedef struct range {
    uint32_t hole_bytes : 31, is_sparse : 1;
} range;

static struct {
    extent_hooks_t hooks, *standard;
    pthread_mutex_t lock; /* for the rest: any thread may allocate or free */
    size_t sparse_count;
    range ranges[RANGE_LIMIT];
} heap;

static size_t bytes_within_range(const char *start, const char *end) {
    return MIN((size_t)(end - start), RANGE_BYTES - (uintptr_t)start % RANGE_BYTES);
}

/* An empty range may be huge, and stays so while it fills: that is how a growing heap gets its huge pages at once. */
static void count_holes(char *start, size_t bytes, bool are_new) {
    pthread_mutex_lock(&heap.lock);
    range *counted = &heap.ranges[(uintptr_t)start / RANGE_BYTES % RANGE_LIMIT];
    counted->hole_bytes += are_new ? bytes : -bytes;
    bool is_partly_used = counted->hole_bytes > TOLERATED_HOLE_BYTES && counted->hole_bytes < RANGE_BYTES;
    bool is_sparse = is_partly_used && (counted->is_sparse || (are_new && heap.sparse_count < SPARSE_LIMIT));
    if (is_sparse != counted->is_sparse) {
        counted->is_sparse = is_sparse;
        heap.sparse_count += is_sparse ? 1 : -1;
        madvise(start - (uintptr_t)start % RANGE_BYTES, RANGE_BYTES, is_sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    }
    pthread_mutex_unlock(&heap.lock);
}

/* New address space is all holes. Calling it uncommitted makes jemalloc say when it takes a part into use. */
static void *map(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment, bool *is_zeroed,
                 bool *is_committed, unsigned arena) {
    (void)hooks;
    if (*is_committed)
        return heap.standard->alloc(heap.standard, wanted, size, alignment, is_zeroed, is_committed, arena);
    char *mapped =
        heap.standard->alloc(heap.standard, wanted, size, MAX(alignment, RANGE_BYTES), is_zeroed, &(bool){true}, arena);
    for (size_t offset = 0; mapped && offset < size; offset += RANGE_BYTES)
        count_holes(mapped + offset, MIN(size - offset, RANGE_BYTES), true);
    return mapped;
}

/* As jemalloc requires, commit and decommit return false for success. */
static bool commit(extent_hooks_t *hooks, void *extent, size_t size, size_t offset, size_t length, unsigned arena) {
    (void)hooks, (void)size, (void)arena;
    for (char *at = (char *)extent + offset, *end = at + length; at < end; at += bytes_within_range(at, end))
        count_holes(at, bytes_within_range(at, end), false);
    return false;
}

/* A range at a time, so that no other thread waits long for the kernel's lock on the address space. */
static bool decommit(extent_hooks_t *hooks, void *extent, size_t size, size_t offset, size_t length, unsigned arena) {
    (void)hooks, (void)size, (void)arena;
    for (char *at = (char *)extent + offset, *end = at + length; at < end; at += bytes_within_range(at, end)) {
        count_holes(at, bytes_within_range(at, end), true);
        /* Locked pages are refused, and jemalloc counts on zeroes. */
        if (madvise(at, bytes_within_range(at, end), MADV_DONTNEED) != 0) memset(at, 0, bytes_within_range(at, end));
    }
    return false;
}

/* Mapped memory splits and merges as it is. jemalloc's own hooks must not stand in: they set up the caller's thread,
 * which allocates, and on a thread that has only ever freed they would do so under the allocator's lock. */
static bool split(extent_hooks_t *hooks, void *extent, size_t size, size_t first, size_t second, bool is_committed,
                  unsigned arena) {
    (void)hooks, (void)extent, (void)size, (void)first, (void)second, (void)is_committed, (void)arena;
    return false;
}

static bool merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second, size_t second_size,
                  bool is_committed, unsigned arena) {
    (void)hooks, (void)first, (void)first_size, (void)second, (void)second_size, (void)is_committed, (void)arena;
    return false;
}

/* Where the system does not overcommit, jemalloc makes its holes inaccessible, and nothing fills them in. */
static bool jemalloc_decommits(void) {
    void *probe = mmap(NULL, RANGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    INVARIANT(probe != MAP_FAILED);
    bool has_refused = heap.standard->decommit(heap.standard, probe, RANGE_BYTES, 0, RANGE_BYTES, 0);
    munmap(probe, RANGE_BYTES);
    return !has_refused;
}

void pages_start_advising(void) {
    pthread_mutex_init(&heap.lock, NULL);
    INVARIANT(mallctl("arena.0.extent_hooks", &heap.standard, &(size_t){sizeof(extent_hooks_t *)}, NULL, 0) == 0);
    if (jemalloc_decommits()) return;
    heap.hooks = (extent_hooks_t){.alloc = map, .commit = commit, .decommit = decommit, .split = split, .merge = merge};
    mallctl("arena.0.extent_hooks", NULL, NULL, &(extent_hooks_t *){&heap.hooks}, sizeof(extent_hooks_t *));
}
