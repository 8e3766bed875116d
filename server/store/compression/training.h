/* A sample of values, and the training of a dictionary for each kind in it. An eighth of the sample is held out of the
 * training, and tells how good the result is on values that it has not seen.
 *
 * The command thread fills it and frees it. In between, training_run may have it on any thread. */
#pragma once

#include "common/containers/buffer.h"
#include "server/store/compression/value_kind.h"

/* Values end to end, as zstd wants them. */
typedef struct sample_run {
    buffer bytes, lengths; /* the latter of size_t */
} sample_run;

typedef struct kind_sample {
    sample_run trained, held_out;
    buffer rival; /* optional: a dictionary to compare with */

    /* The results. The sizes are those of the held-out values, and are their plain size where there is no dictionary.
     */
    buffer dictionary; /* empty if the values do not shrink, or are too few */
    size_t new_bytes, rival_bytes;
} kind_sample;

typedef struct training {
    uint32_t kinds; /* a bit for each that is sampled */
    size_t sampled_bytes, limit_bytes;
    kind_sample samples[VALUE_KINDS];
} training;

/* The meter is charged for the sample. */
training *training_create(uint32_t kinds, size_t limit_bytes, meter *meter);
void training_destroy(training *training);

static inline bool training_is_full(const training *training) {
    return training->sampled_bytes >= training->limit_bytes;
}

static inline bool training_wants(const training *training, int kind) {
    return training->kinds >> kind & 1 && !training_is_full(training);
}

/* Copies the value, or as much as there is room for. */
void training_add(training *training, int kind, slice value);

/* Takes about 70 ms for each megabyte, but next to nothing if the values do not shrink. */
void training_run(training *training);

/* After that: by how much the whole sample would shrink. */
size_t training_saved_bytes(const training *training);
