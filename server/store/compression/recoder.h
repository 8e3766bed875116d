/* Passes over the values that a primary already holds. A pass compresses plain values, gives a new dictionary to those
 * that the old one served poorly, and takes all values off the dictionaries that are retiring. With compression off,
 * all are retiring, and values become plain as far as there is room.
 *
 * A dictionary is dropped when the store counts no value for it. So a value that a pass misses only causes another. */
#pragma once

#include "server/store/compression/compressor.h"
#include "server/store/compression/value_walk.h"

/* With its first two fields set, it is at rest. Times are on the local clock. */
typedef struct recoder {
    compressor *compressor;
    cluster_clock *clock;

    bool is_in_pass;
    value_walk walk;
    int64_t pass_began_ms, retry_due_ms, slice_due_us;
    buffer plain;
    uint64_t recoded, passes, spent_us;
} recoder;

/* Whether a pass is running or is called for. */
static inline bool recoder_has_work(const recoder *recoder) {
    const compressor *compressor = recoder->compressor;
    return !store_is_replica(compressor->store) &&
           (recoder->is_in_pass || compressor->has_values_to_recode || compressor->retiring);
}

/* These two write records, so they are for a primary that is not paused. The first works until `until_us` at most, and
 * returns when it wants to go on. */
int64_t recoder_run(recoder *recoder, int64_t until_us);
void recoder_drop_unused_dictionaries(recoder *recoder);
