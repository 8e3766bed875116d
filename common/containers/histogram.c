/* Maps values to buckets, and reads counts and percentiles from them. */
#include "common/containers/histogram.h"

#include <math.h>

enum { STEPS = 8 }; /* to each doubling */

static size_t bucket_of(uint64_t value) {
    uint64_t below = MIN(MAX(value, 1) - 1, UINT32_MAX);
    if (below < STEPS) return below;
    size_t shift = (size_t)(__builtin_clzll(STEPS) - __builtin_clzll(below));
    return shift * STEPS + (below >> shift);
}

static uint64_t bound_of(size_t bucket) {
    return bucket < STEPS ? bucket + 1 : (STEPS + bucket % STEPS + 1) << (bucket / STEPS - 1);
}

void histogram_add(histogram *histogram, uint64_t value, uint64_t times) {
    histogram->buckets[bucket_of(value)] += times;
    histogram->count += times;
    histogram->sum += value * times;
}

uint64_t histogram_count_up_to(const histogram *histogram, uint64_t bound) {
    uint64_t count = 0;
    for (size_t i = 0; i <= bucket_of(bound); i++) count += histogram->buckets[i];
    return count;
}

uint64_t histogram_percentile(const histogram *histogram, double percent) {
    uint64_t count = 0, rank = MAX((uint64_t)ceil(percent / 100 * (double)histogram->count), 1);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += histogram->buckets[i];
        if (count >= rank) return bound_of(i);
    }
    return 0;
}
