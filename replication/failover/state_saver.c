#include "replication/failover/state_saver.h"

#include "replication/failover/failover.h"

/* A disk that has turned read-only must be known before Sentinel chooses a replica. */
enum { CHECK_EVERY_MS = 1000, LONGEST_JOB_MS = 3000 };

static void note_failure(failover *failover, const char *problem) {
    if (!failover->saver.has_failed)
        log_write(failover->logger, LOG_WARNING, "This node cannot be a voter, for want of a state file: %s", problem);
    failover->saver.has_failed = true;
}

void state_saver_finish_job(failover *failover, const char *problem) {
    state_saver *saver = &failover->saver;
    vote_state *state = &failover->stream->vote_state;
    if (problem) {
        note_failure(failover, problem);
        vote_state_note_change(state);
    } else {
        if (saver->has_failed) log_write(failover->logger, LOG_NOTICE, "The state file can be written again");
        if (saver->job == SAVER_WRITING) vote_state_note_saved(state, &saver->written);
        saver->has_saved = true;
        saver->has_failed = false;
    }
    saver->job = SAVER_IDLE;
}

static void begin_job(failover *failover) {
    state_saver *saver = &failover->saver;
    vote_state *state = &failover->stream->vote_state;
    saver->job_began_ms = failover->clock->local_ms;
    if (state->progress == SAVED) {
        saver->job = SAVER_CHECKING;
        failover->host.save_state(failover->host.context, NULL);
        return;
    }
    saver->job = SAVER_WRITING;
    saver->written = (saved_state){state->id,
                                   state->voted_term,
                                   state->voter_set,
                                   .followed = failover->host.options->replicaof,
                                   .configured = saver->configured,
                                   .is_placed_in_chain = vote_state_is_placed_in_chain(state),
                                   .clean_stop = saver->clean_stop};
    vote_state_note_saving(state);
    failover->host.save_state(failover->host.context, &saver->written);
}

int64_t state_saver_run(failover *failover) {
    state_saver *saver = &failover->saver;
    const vote_state *state = &failover->stream->vote_state;
    saver->keeps_state |= *failover->host.sentinel_count || state->voter_set.count;
    if (!saver->keeps_state) return NEVER;

    int64_t now_ms = failover->clock->local_ms, age_ms = now_ms - saver->job_began_ms;
    if (saver->job != SAVER_IDLE) {
        if (age_ms > LONGEST_JOB_MS) note_failure(failover, "the disk does not answer");
        return now_ms + CHECK_EVERY_MS;
    }
    if (age_ms < CHECK_EVERY_MS && (state->progress == SAVED || saver->has_failed))
        return saver->job_began_ms + CHECK_EVERY_MS;
    begin_job(failover);
    return saver->job == SAVER_IDLE ? now_ms : now_ms + CHECK_EVERY_MS; /* a host may finish it at once */
}

bool state_saver_holds_vote_back(const failover *failover) {
    const vote_state *state = &failover->stream->vote_state;
    return state->voter_set.count && state->saved.voted_term < state->voted_term && !failover->saver.has_failed;
}

bool state_saver_is_done(const failover *failover) {
    const state_saver *saver = &failover->saver;
    return !saver->keeps_state || saver->has_failed || failover->stream->vote_state.progress == SAVED;
}
