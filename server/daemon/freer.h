/* A thread that frees large values and flushed databases, one after another.
 *
 * It is separate from libuv's pool, which works in order of arrival: there, the log's next write would wait for it. */
#pragma once

#include <uv.h>

#include "common/containers/list.h"

typedef struct freer {
    uv_mutex_t lock; /* for the queue */
    uv_cond_t has_work;
    list_node queue;
} freer;

/* The thread uses the struct until the process ends. */
void freer_start(freer *freer);

void freer_add(freer *freer, void (*free_it)(void *garbage), void *garbage);
