/* The binary heap behind timers.h. */
#include "common/containers/timers.h"

static timer *at(const timers *timers, size_t position) { return BUFFER_ITEMS(&timers->heap, timer *)[position - 1]; }

static void put(timers *timers, size_t position, timer *timer) {
    BUFFER_ITEMS(&timers->heap, struct timer *)[position - 1] = timer;
    timer->position = position;
}

/* Sifts the gap at this position up or down until the timer belongs there, and puts the timer into it. */
static void sift(timers *timers, size_t gap, timer *timer) {
    size_t count = timers_count(timers);
    for (; gap > 1 && at(timers, gap / 2)->due_ms > timer->due_ms; gap /= 2) put(timers, gap, at(timers, gap / 2));
    for (size_t child; (child = 2 * gap) <= count; gap = child) {
        if (child < count && at(timers, child + 1)->due_ms < at(timers, child)->due_ms) child++;
        if (at(timers, child)->due_ms >= timer->due_ms) break;
        put(timers, gap, at(timers, child));
    }
    put(timers, gap, timer);
}

void timers_set(timers *timers, timer *timer, int64_t due_ms) {
    if (!timer->position) BUFFER_PUSH(&timers->heap, struct timer *);
    timer->due_ms = due_ms;
    sift(timers, timer->position ? timer->position : timers_count(timers), timer);
}

void timers_cancel(timers *timers, timer *timer) {
    if (!timer->position) return;
    struct timer *last = at(timers, timers_count(timers));
    timers->heap.length -= sizeof(struct timer *);
    if (last != timer) sift(timers, timer->position, last);
    timer->position = 0;
    if (!timers_count(timers)) buffer_free(&timers->heap);
}
