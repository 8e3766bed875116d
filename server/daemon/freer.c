/* The queue and the thread that free large values in the background. */
#include "server/daemon/freer.h"

#include "common/invariant.h"
#include "common/memory.h"

typedef struct free_job {
    list_node in_queue;
    void (*free_it)(void *garbage);
    void *garbage;
} free_job;

static free_job *await_job(freer *freer) {
    uv_mutex_lock(&freer->lock);
    while (list_is_empty(&freer->queue)) uv_cond_wait(&freer->has_work, &freer->lock);
    free_job *first = CONTAINER_OF(freer->queue.next, free_job, in_queue);
    list_remove(&first->in_queue);
    uv_mutex_unlock(&freer->lock);
    return first;
}

static _Noreturn void run(void *freer) {
    for (;;) {
        memory_flush_cache();
        free_job *next = await_job(freer);
        next->free_it(next->garbage);
        memory_free(NULL, next, sizeof *next);
    }
}

void freer_start(freer *freer) {
    list_init(&freer->queue);
    INVARIANT(uv_mutex_init(&freer->lock) == 0 && uv_cond_init(&freer->has_work) == 0);
    INVARIANT(uv_thread_create(&(uv_thread_t){0}, run, freer) == 0);
}

void freer_add(freer *freer, void (*free_it)(void *garbage), void *garbage) {
    free_job *added = memory_allocate(NULL, sizeof *added);
    *added = (free_job){.free_it = free_it, .garbage = garbage};
    uv_mutex_lock(&freer->lock);
    list_append(&freer->queue, &added->in_queue);
    uv_mutex_unlock(&freer->lock);
    uv_cond_signal(&freer->has_work);
}
