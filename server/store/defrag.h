/* Decides when to defragment, and how fast. sweep.h does the moving. *Waste* is the unused part of the allocator's
 * pages.
 *
 * A pass starts when the waste is over both thresholds, and takes a share of the CPU that grows with the waste. Waste
 * that a pass could not reduce is ignored from then on, and only more waste on top of it starts another pass. */
#pragma once

#include "server/store/sweep.h"

typedef struct defrag_options {
    bool is_on;
    int64_t ignored_bytes;
    int64_t lower_percent, upper_percent; /* of waste */
    int64_t least_cpu_percent, most_cpu_percent;
} defrag_options;

extern const option defrag_option_table[];
extern const metric defrag_metrics[];

/* Zeroed, no pass is running. */
typedef struct defrag {
    int64_t check_due_ms, slice_due_us; /* on the local clock */
    size_t irreducible_bytes;

    /* The running pass. */
    int64_t cpu_percent; /* 0 while there is none */
    size_t first_waste_bytes;
    sweep sweep;
    mover mover;
    uint64_t passes;
} defrag;

/* Works until `until_us` at most, and returns when it wants to go on. Both are on the local clock. */
int64_t defrag_run(defrag *defrag, const defrag_options *options, store *store, cluster_clock *clock, int64_t until_us);
