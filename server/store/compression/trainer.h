/* Gets a dictionary for each kind of value that needs one, a kind at a time: samples, trains on another thread, and
 * adds the result to the store if it beats the dictionary in use. While compression is off, it can estimate the gain
 * instead.
 *
 * The sample comes from the table, so nothing is kept between trainings, and a dictionary holds only what was live when
 * it was made. Only when the gain has fallen do the writes come first, since it is they that have changed. */
#pragma once

#include "server/store/compression/compressor.h"
#include "server/store/compression/value_walk.h"

typedef enum trainer_state { TRAINER_IDLE, TRAINER_SAMPLING, TRAINER_RUNNING, TRAINER_HAS_RESULT } trainer_state;

typedef struct saving_estimate {
    bool is_wanted; /* setting it asks for a new one */
    int64_t made_ms;
    size_t used_bytes, saved_bytes; /* the data at that time, or 0 if there is no estimate; and what it would lose */
} saving_estimate;

/* With its first four fields set, it is idle. Times are on the local clock. */
typedef struct trainer {
    compressor *compressor;
    cluster_clock *clock;
    /* Runs `work` on another thread, and then `done` on this one. Both may run before it returns. */
    void (*compute)(void *context, void (*work)(void *), void (*done)(void *), void *argument);
    void *context;

    trainer_state state;
    training *training;
    int kind;        /* or -1 for an estimate */
    uint64_t resets; /* the compressor's, when it began */
    int64_t began_us, walk_due_ms;
    value_walk walk;
    buffer plain;

    /* Each training in a row that brings nothing doubles the kind's rest. */
    struct {
        int64_t until_ms;
        int doublings;
    } rests[VALUE_KINDS];
    saving_estimate estimate;
    uint64_t trainings, spent_us;
} trainer;

/* Works until `until_us` at most, and returns when it wants to go on. A result waits while writes are paused. */
int64_t trainer_run(trainer *trainer, int64_t until_us);

/* No training may be running on the other thread. */
void trainer_free(trainer *trainer);
