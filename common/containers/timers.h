/* Things that are due at a time, earliest first: a binary heap of timers, which their owners embed. */
#pragma once

#include "common/containers/buffer.h"

/* A zeroed timer is not set. A timer must not move in memory while it is set. */
typedef struct timer {
    int64_t due_ms;
    size_t position; /* in the heap, counted from 1 */
} timer;

/* Zeroed, with a meter in its buffer, it is ready for use. It holds no memory while no timer is set. */
typedef struct timers {
    buffer heap; /* timer * */
} timers;

static inline size_t timers_count(const timers *timers) { return BUFFER_COUNT(&timers->heap, timer *); }

/* The earliest timer, or NULL if none is set. */
static inline timer *timers_first(const timers *timers) {
    return timers_count(timers) ? BUFFER_ITEMS(&timers->heap, timer *)[0] : NULL;
}

static inline int64_t timers_next_ms(const timers *timers) {
    return timers_count(timers) ? timers_first(timers)->due_ms : NEVER;
}

static inline int64_t timer_due_ms(const timer *timer) { return timer->position ? timer->due_ms : NEVER; }

/* Both take a timer that is set or one that is not. */
void timers_set(timers *timers, timer *timer, int64_t due_ms);
void timers_cancel(timers *timers, timer *timer);
