/* jemalloc's extent hooks, which count the unused bytes in each 2 MB range and advise the kernel on huge pages; and the
 * thread that faults in the ranges that a growing heap will use next.
 *
 * While that thread is in a fault, it holds the kernel's lock on the address space, and a call to mmap would wait just
 * as long as the fault takes. So it also makes the heap's next mapping, before jemalloc asks for one. */
#include "common/pages.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "common/basics.h"
#include "common/invariant.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    RANGE_BYTES = 2 * MIB,
    TOLERATED_HOLE_BYTES = RANGE_BYTES / 32,
    /* Ranges that lie 1 TB apart share a count, which can only make the advice worse. */
    RANGE_LIMIT = 1 << 19,
    /* Each may cut a mapping in three, and by default a process gets 65,530 mappings. */
    SPARSE_LIMIT = 24000,

    /* Inserts at full speed fill a range in 10 ms, and under a hypervisor a fault can take twice as long. */
    FEWEST_AHEAD = 3,
    RANGES_AHEAD = 8,
    /* Between those, a heap gets one more for each such part of it, so that they add little to its size. */
    HEAP_BYTES_PER_RANGE = 128 * MIB,
    /* A heap of less is in small pages and gets no ranges ahead, so that an idle node stays small. */
    SMALL_HEAP_BYTES = 4 * MIB,
    /* A heap that has stopped growing gives its ranges ahead back after this long, unless it is so large. */
    KEPT_AHEAD_SECONDS = 1,
    LARGE_HEAP_BYTES = 512 * MIB,
};

typedef struct range {
    uint32_t hole_bytes : 31, is_sparse : 1;
} range;

typedef struct mapping {
    char *start;
    size_t bytes;
} mapping;

static struct {
    extent_hooks_t hooks, *standard;
    pthread_mutex_t lock; /* for the rest: any thread may allocate or free */
    size_t sparse_count;
    ptrdiff_t used_bytes;      /* committed since the hooks were set, less what was given back */
    uintptr_t lowest, highest; /* of the addresses that have been counted */

    bool faults_ahead;
    pthread_cond_t has_grown;
    char *frontier; /* the range that the heap has grown into, until the thread takes note; else NULL */
    mapping newest; /* that jemalloc has got */
    mapping spare;  /* for its next request */
    mapping excess; /* of the last spare, for the thread to unmap */

    range ranges[RANGE_LIMIT];
} heap;

static size_t bytes_within_range(const char *start, const char *end) {
    return MIN((size_t)(end - start), RANGE_BYTES - (uintptr_t)start % RANGE_BYTES);
}

static char *range_start(char *address) { return address - (uintptr_t)address % RANGE_BYTES; }

static range *range_of(const char *address) { return &heap.ranges[(uintptr_t)address / RANGE_BYTES % RANGE_LIMIT]; }

static void add_holes(char *start, size_t bytes) {
    heap.lowest = MIN(heap.lowest, (uintptr_t)range_start(start));
    heap.highest = MAX(heap.highest, (uintptr_t)start);
    range_of(start)->hole_bytes += bytes;
}

/* An empty range may be huge, and stays so while it fills: that is how a growing heap gets its huge pages at once.
 * The caller holds the lock. */
static void count_holes(char *start, size_t bytes, bool are_new) {
    add_holes(start, are_new ? bytes : -bytes);
    range *counted = range_of(start);
    bool is_partly_used = counted->hole_bytes > TOLERATED_HOLE_BYTES && counted->hole_bytes < RANGE_BYTES;
    bool is_sparse = is_partly_used && (counted->is_sparse || (are_new && heap.sparse_count < SPARSE_LIMIT));
    if (is_sparse != counted->is_sparse) {
        counted->is_sparse = is_sparse;
        heap.sparse_count += is_sparse ? 1 : -1;
        madvise(range_start(start), RANGE_BYTES, is_sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    }
}

/* Whether the range is the heap's, and jemalloc uses none of it. A count that two ranges may share proves neither. */
static bool is_unused(const char *start) {
    uintptr_t span_bytes = MAX(heap.highest, (uintptr_t)start) - MIN(heap.lowest, (uintptr_t)start);
    return span_bytes / RANGE_BYTES < RANGE_LIMIT && range_of(start)->hole_bytes == RANGE_BYTES;
}

static void unmap(mapping unwanted) {
    if (unwanted.bytes) munmap(unwanted.start, unwanted.bytes);
}

/* Returns NULL if the spare mapping will not do. */
static char *take_spare(size_t size, size_t alignment) {
    pthread_mutex_lock(&heap.lock);
    mapping spare = heap.spare;
    bool fits = size <= spare.bytes && alignment <= RANGE_BYTES && !heap.excess.bytes;
    if (fits) heap.excess = (mapping){spare.start + size, spare.bytes - size};
    heap.spare = (mapping){0};
    pthread_mutex_unlock(&heap.lock);
    if (!fits) unmap(spare);
    return fits ? spare.start : NULL;
}

/* New address space is all holes. Calling it uncommitted makes jemalloc say when it takes a part into use. */
static void *map(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment, bool *is_zeroed,
                 bool *is_committed, unsigned arena) {
    (void)hooks;
    if (*is_committed)
        return heap.standard->alloc(heap.standard, wanted, size, alignment, is_zeroed, is_committed, arena);
    char *mapped = wanted ? NULL : take_spare(size, alignment);
    bool was_spare = mapped != NULL;
    if (!was_spare)
        mapped = heap.standard->alloc(heap.standard, wanted, size, MAX(alignment, RANGE_BYTES), is_zeroed,
                                      &(bool){true}, arena);
    if (!mapped) return NULL;
    *is_zeroed |= was_spare;
    pthread_mutex_lock(&heap.lock);
    bool is_small = heap.faults_ahead && heap.used_bytes < SMALL_HEAP_BYTES && size < SMALL_HEAP_BYTES;
    if (!was_spare) madvise(mapped, size, is_small ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    for (size_t offset = 0; offset < size; offset += RANGE_BYTES)
        add_holes(mapped + offset, MIN(size - offset, RANGE_BYTES));
    heap.newest = (mapping){mapped, size};
    pthread_mutex_unlock(&heap.lock);
    return mapped;
}

/* As jemalloc requires, commit and decommit return false for success.
 *
 * The heap counts as growing when it begins a range, and again when that is half full: after a rest, the ranges ahead
 * may have been given back. */
static bool commit(extent_hooks_t *hooks, void *extent, size_t size, size_t offset, size_t length, unsigned arena) {
    (void)hooks, (void)size, (void)arena;
    bool is_growing = false;
    pthread_mutex_lock(&heap.lock);
    heap.used_bytes += (ptrdiff_t)length;
    for (char *at = (char *)extent + offset, *end = at + length; at < end; at += bytes_within_range(at, end)) {
        range before = *range_of(at);
        count_holes(at, bytes_within_range(at, end), false);
        bool is_half_full = before.hole_bytes > RANGE_BYTES / 2 && range_of(at)->hole_bytes <= RANGE_BYTES / 2;
        if (before.is_sparse || (before.hole_bytes != RANGE_BYTES && !is_half_full)) continue;
        is_growing = heap.faults_ahead && heap.used_bytes >= SMALL_HEAP_BYTES;
        if (is_growing) heap.frontier = range_start(at);
    }
    pthread_mutex_unlock(&heap.lock);
    if (is_growing) pthread_cond_signal(&heap.has_grown);
    return false;
}

/* A range at a time, so that no other thread waits long for the kernel's lock on the address space. */
static bool decommit(extent_hooks_t *hooks, void *extent, size_t size, size_t offset, size_t length, unsigned arena) {
    (void)hooks, (void)size, (void)arena;
    for (char *at = (char *)extent + offset, *end = at + length; at < end; at += bytes_within_range(at, end)) {
        pthread_mutex_lock(&heap.lock);
        heap.used_bytes -= (ptrdiff_t)bytes_within_range(at, end);
        count_holes(at, bytes_within_range(at, end), true);
        pthread_mutex_unlock(&heap.lock);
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

/* The thread that faults ranges in. It holds the lock, except in calls that may take long. */

/* The ranges that it has faulted in, and that may still be unused. */
typedef struct ranges_ahead {
    char *starts[RANGES_AHEAD];
    size_t count;
} ranges_ahead;

static bool is_among(const ranges_ahead *ahead, const char *start) {
    for (size_t i = 0; i < ahead->count; i++)
        if (ahead->starts[i] == start) return true;
    return false;
}

static bool is_spare(const char *start) { return (uintptr_t)start - (uintptr_t)heap.spare.start < heap.spare.bytes; }

/* Each of jemalloc's mappings is at most a quarter larger than the one before, unless a single block needs more. */
static void renew_spare(void) {
    mapping excess = heap.excess;
    size_t bytes = heap.spare.bytes ? 0 : (heap.newest.bytes / 4 * 5 / RANGE_BYTES + 1) * RANGE_BYTES;
    heap.excess = (mapping){0};
    pthread_mutex_unlock(&heap.lock);
    unmap(excess);
    char *mapped = bytes ? mmap(NULL, bytes + RANGE_BYTES, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                         : MAP_FAILED;
    mapping spare = {0};
    if (mapped != MAP_FAILED) {
        spare = (mapping){range_start(mapped + RANGE_BYTES), bytes};
        unmap((mapping){mapped, (size_t)(spare.start - mapped)});
        unmap((mapping){spare.start + bytes, (size_t)(mapped + RANGE_BYTES - spare.start)});
        madvise(spare.start, bytes, MADV_HUGEPAGE);
    }
    pthread_mutex_lock(&heap.lock);
    if (spare.bytes) heap.spare = spare;
}

/* jemalloc takes the lowest address that has room in its oldest mapping, so a growing heap moves upwards through each.
 */
static ranges_ahead ranges_after(char *frontier) {
    ranges_ahead next = {0};
    char *start = frontier;
    for (ptrdiff_t i = 0; i < MIN(RANGES_AHEAD, FEWEST_AHEAD + heap.used_bytes / HEAP_BYTES_PER_RANGE); i++) {
        bool is_last = heap.newest.bytes && start == range_start(heap.newest.start + heap.newest.bytes - 1);
        start = is_last && heap.spare.bytes ? heap.spare.start : start + RANGE_BYTES;
        if (is_unused(start) || is_spare(start)) next.starts[next.count++] = start;
    }
    return next;
}

/* The lock keeps jemalloc from taking a range into use between the check and the call. */
static void give_back(const ranges_ahead *ahead, const ranges_ahead *kept) {
    for (size_t i = 0; i < ahead->count; i++) {
        char *start = ahead->starts[i];
        if (!is_among(kept, start) && (is_unused(start) || is_spare(start))) madvise(start, RANGE_BYTES, MADV_DONTNEED);
    }
}

/* Populating changes no byte, so it does no harm if a range has come into use or been unmapped meanwhile. */
static void fault_in(const ranges_ahead *wanted, const ranges_ahead *done) {
    pthread_mutex_unlock(&heap.lock);
    for (size_t i = 0; i < wanted->count; i++)
        if (!is_among(done, wanted->starts[i])) madvise(wanted->starts[i], RANGE_BYTES, MADV_POPULATE_WRITE);
    pthread_mutex_lock(&heap.lock);
}

/* Returns false if the heap has not grown for a while. */
static bool await_growth(bool has_time_limit) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += KEPT_AHEAD_SECONDS;
    while (!heap.frontier) {
        if (!has_time_limit)
            pthread_cond_wait(&heap.has_grown, &heap.lock);
        else if (pthread_cond_timedwait(&heap.has_grown, &heap.lock, &until) == ETIMEDOUT)
            return false;
    }
    return true;
}

static _Noreturn void *fault_ahead(void *unused) {
    (void)unused;
    pthread_setname_np(pthread_self(), "fault-ahead");
    pthread_mutex_lock(&heap.lock);
    for (ranges_ahead ahead = {0};;) {
        ranges_ahead next = {0};
        if (await_growth(ahead.count)) {
            renew_spare();
            next = ranges_after(heap.frontier);
            heap.frontier = NULL;
            if (!next.count) continue; /* the heap has only filled a gap */
        } else if (heap.used_bytes >= LARGE_HEAP_BYTES) {
            continue;
        }
        give_back(&ahead, &next);
        fault_in(&next, &ahead);
        ahead = next;
    }
}

/* On a single core the fault would stop the command thread all the same. Kernels before 5.14 refuse the advice. */
static bool can_fault_ahead(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < 2) return false;
    return madvise(NULL, 0, MADV_POPULATE_WRITE) == 0;
}

/* The thread takes no signals. */
static bool start_faulting_ahead(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&heap.has_grown, &attributes);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&(pthread_t){0}, NULL, fault_ahead, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

void pages_start_advising(void) {
    pthread_mutex_init(&heap.lock, NULL);
    heap.lowest = UINTPTR_MAX;
    INVARIANT(mallctl("arena.0.extent_hooks", &heap.standard, &(size_t){sizeof(extent_hooks_t *)}, NULL, 0) == 0);
    if (jemalloc_decommits()) return;
    heap.faults_ahead = can_fault_ahead() && start_faulting_ahead();
    heap.hooks = (extent_hooks_t){.alloc = map, .commit = commit, .decommit = decommit, .split = split, .merge = merge};
    mallctl("arena.0.extent_hooks", NULL, NULL, &(extent_hooks_t *){&heap.hooks}, sizeof(extent_hooks_t *));
}
