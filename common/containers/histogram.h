/* Counts of durations, or of other amounts, in buckets that are an eighth of a doubling wide. A bucket includes its
 * upper bound, and every power of two is one, so coarser buckets in Prometheus's manner come out exactly. */
#pragma once

#include "common/basics.h"

/* The last one ends at 2^32, and also takes what is larger. */
enum { HISTOGRAM_BUCKETS = 240 };

typedef struct histogram {
    uint64_t count, sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
} histogram;

void histogram_add(histogram *histogram, uint64_t value, uint64_t times);

/* How many values were at most `bound`, which is a power of two. */
uint64_t histogram_count_up_to(const histogram *histogram, uint64_t bound);

/* The upper bound of the bucket that the percentile lies in. */
uint64_t histogram_percentile(const histogram *histogram, double percent);
