#include "server/daemon/long_job.h"

#include "common/invariant.h"
#include "common/memory.h"

typedef struct long_job {
    uv_async_t ending;
    uv_thread_t thread;
    bool has_thread;
    void (*work)(void *argument), (*done)(void *argument);
    void *argument;
} long_job;

static void run(void *argument) {
    long_job *job = argument;
    job->work(job->argument);
    uv_async_send(&job->ending);
}

static void on_closed(uv_handle_t *handle) { memory_free(NULL, handle, sizeof(long_job)); }

static void on_ended(uv_async_t *ending) {
    long_job *job = (long_job *)ending;
    if (job->has_thread) uv_thread_join(&job->thread);
    job->done(job->argument);
    uv_close((uv_handle_t *)ending, on_closed);
}

void long_job_start(uv_loop_t *loop, void (*work)(void *), void (*done)(void *), void *argument) {
    long_job *job = memory_allocate(NULL, sizeof *job);
    *job = (long_job){.work = work, .done = done, .argument = argument};
    INVARIANT(uv_async_init(loop, &job->ending, on_ended) == 0);
    job->has_thread = uv_thread_create(&job->thread, run, job) == 0;
    if (!job->has_thread) uv_async_send(&job->ending);
}
