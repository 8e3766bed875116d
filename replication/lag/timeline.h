/* When each part of the stream was written, so that an offset can be turned into an age.
 *
 * Marks thin out as they grow old, and a few thousand cover a year. An offset whose mark is gone gets the one before,
 * so an age is never too low, and too high by at most a hundredth or 50 microseconds. */
#pragma once

#include "common/containers/buffer.h"

typedef struct timeline {
    buffer marks;
    size_t thinned_count; /* how many the last thinning left */
} timeline;

/* The stream from this offset on was written at this time or later. Offsets only grow. */
void timeline_mark(timeline *timeline, uint64_t offset, int64_t time_us);

/* When the byte at this offset was written. There has to be a mark. */
int64_t timeline_time_us(const timeline *timeline, uint64_t offset);

static inline bool timeline_is_empty(const timeline *timeline) { return !timeline->marks.length; }

void timeline_clear(timeline *timeline);
