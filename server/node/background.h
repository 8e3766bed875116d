/* The work that no command asks for: reclaiming dead keys, coming down to the memory limit, defragmenting, and the
 * periodic tasks. Each turn gives it one short slice, and clients are served in between. */
#pragma once

#include "server/node/defrag.h"
#include "server/store/usage.h"

struct node;

typedef struct background {
    int64_t tick_due_ms; /* this and the others on the local clock */
    int64_t storm_resumes_ms;
    int64_t sampling_budget_us; /* what is left of this tick's */
    bool is_shrinking;
    defrag defrag;
    usage_hand usage_hand;

    /* The rate of commands, over the last second or so. */
    uint64_t counted_commands;
    int64_t counted_at_ms, commands_per_second;
} background;

/* Returns when there is more to do, on the local clock. */
int64_t background_run(struct node *node);
