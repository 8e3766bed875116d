/* Keeps the state file up to date with the vote state. One write runs at a time, on another thread, and whatever rests
 * on it waits: see `saved` in vote_state.h. */
#pragma once

#include "replication/failover/vote_state.h"

struct failover;

typedef struct state_saver {
    bool keeps_state;    /* in a file, since the node has heard of Sentinel */
    endpoint configured; /* `replicaof` as the node was started with it */
    history clean_stop;  /* as in saved_state: read from the file while it starts, and to be written as it stops */

    enum { SAVER_IDLE, SAVER_WRITING, SAVER_CHECKING } job;
    saved_state written;
    int64_t job_began_ms;
    bool has_saved;  /* in this run */
    bool has_failed; /* the latest job has, or is taking too long */
} state_saver;

/* Begins a write if one is due, or now and then a check that one could succeed. Returns when it next has something to
 * do, on the local clock. */
int64_t state_saver_run(struct failover *failover);

/* The host has finished the job. `problem` is NULL, or why it failed. */
void state_saver_finish_job(struct failover *failover, const char *problem);

/* Whether the node's latest vote is still being saved. One that cannot be is given all the same, as a forgetful one. */
bool state_saver_holds_vote_back(const struct failover *failover);

/* Whether nothing is left to write, or nothing can be. */
bool state_saver_is_done(const struct failover *failover);
