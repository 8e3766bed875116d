/* The work that no command asks for: reclaiming dead keys, coming down to the memory limit, compressing old values,
 * defragmenting, and the periodic tasks. Each turn gives it one slice, and clients are served in between.
 *
 * The slice is half a millisecond while turns are short, and grows with the turn and with the changes that clients have
 * made in it, so no load starves it. The kinds of work that are behind share it equally. */
#pragma once

#include "server/insight/insight.h"
#include "server/node/settings.h"
#include "server/node/throttle.h"
#include "server/store/compression/recoder.h"
#include "server/store/compression/trainer.h"
#include "server/store/defrag.h"
#include "server/store/eviction/usage.h"

typedef struct rate {
    uint64_t total; /* the counter, when it was last read */
    int64_t per_second;
} rate;

typedef struct background {
    const settings *settings;
    cluster_clock *clock;
    store *store;
    clients *clients;
    const repl_stream *stream;

    int64_t tick_due_ms; /* this and the others on the local clock */
    int64_t storm_resumes_ms;
    int64_t sampling_budget_us; /* what is left of this tick's */
    bool is_shrinking;
    unsigned jobs_behind;  /* a bit for each that had work left after the last slice */
    uint64_t seen_changes; /* the store's count at that time */
    throttle throttle;
    compressor compressor;
    trainer trainer;
    recoder recoder;
    defrag defrag;
    usage_hand usage_hand;
    insight *insight;

    /* The rates of commands and of clients' bytes, over the last second or so. */
    rate commands, input_bytes, output_bytes;
    int64_t counted_at_ms;
} background;

/* Returns when there is more to do, on the local clock. */
int64_t background_run(background *background);
