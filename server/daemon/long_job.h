/* Runs a job that computes for long, such as training a dictionary, on a thread of its own. In libuv's pool, the log's
 * writes could queue behind it. */
#pragma once

#include <uv.h>

/* Runs `work` on a new thread, and then `done` in the loop. If the system refuses a thread, only `done` runs. */
void long_job_start(uv_loop_t *loop, void (*work)(void *), void (*done)(void *), void *argument);
