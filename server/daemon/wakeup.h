/* Wakes a thread from its libuv poll, with no system call unless it sleeps.
 *
 * The sleeper calls wakeup_arm, looks for work once more, polls, and calls wakeup_disarm. The waker publishes its work,
 * and then calls wakeup_send. All of that is sequentially consistent, so one of them sees the other.
 *
 * uv_async_t will not do: it writes to its descriptor also while the loop is busy, and before libuv 1.45 the woken
 * thread spins until the waker has returned from that write. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "common/basics.h"

typedef struct wakeup {
    _Atomic bool is_armed;
    int descriptor;
    uv_poll_t poll;
} wakeup;

/* Returns 0 or a libuv error. It lasts as long as the process. */
int wakeup_init(wakeup *wakeup, uv_loop_t *loop);

static inline void wakeup_arm(wakeup *wakeup) { wakeup->is_armed = true; }

static inline void wakeup_disarm(wakeup *wakeup) {
    atomic_store_explicit(&wakeup->is_armed, false, memory_order_relaxed);
}

void wakeup_send(wakeup *wakeup);
