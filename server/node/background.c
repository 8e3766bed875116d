#include "server/node/background.h"

#include "common/number.h"
#include "common/time_slice.h"
#include "server/node/node.h"
#include "server/store/eviction/use_order.h"

enum {
    /* What each change adds to the slice: several times the cost of reclaiming a key and shrinking its table. */
    US_PER_CHANGE = 2,
    STEP_BUCKETS = 32,
    /* While a storm is throttled, it goes on by such steps, which keep scattered deadlines on time. */
    THROTTLED_STEP_BUCKETS = 8,
    SAMPLING_PERCENT = 25,
    RATE_PERIOD_MS = 1000,
    CAPPED_BUCKETS_PER_SECOND = 512, /* enough for 900 million keys */
};

/* Commits the step that was just taken, and returns whether the slice has time for another. */
static bool has_time(node *node, int64_t until_us) {
    store_commit(node->store);
    clock_tick(&node->clock);
    return node->clock.local_us < until_us;
}

static int64_t reclaim_due_keys(node *node, int64_t until_us) {
    background *background = &node->background;
    while (expiry_next_ms(node->store) <= node->clock.now.ms) {
        removal_pace pace = throttle_removals(node);
        if (pace != REMOVE_FREELY) {
            if (node->clock.local_ms < background->storm_resumes_ms) return background->storm_resumes_ms;
            background->storm_resumes_ms = node->clock.local_ms + THROTTLE_STEP_MS;
            if (pace == REMOVE_NOTHING) return background->storm_resumes_ms;
        }
        expiry_reclaim(node->store, pace == REMOVE_FREELY ? STEP_BUCKETS : THROTTLED_STEP_BUCKETS);
        if (!has_time(node, until_us)) return 0;
    }
    return saturating_add(node->clock.local_ms, expiry_next_ms(node->store) - node->clock.now.ms);
}

static int64_t sample_keys(node *node, int64_t until_us) {
    int64_t *budget_us = &node->background.sampling_budget_us;
    while (*budget_us > 0) {
        if (throttle_removals(node) != REMOVE_FREELY) return node->clock.local_ms + THROTTLE_STEP_MS;
        int64_t started_us = node->clock.local_us;
        if (!expiry_sample(node->store)) *budget_us = 0;
        bool goes_on = has_time(node, until_us);
        *budget_us -= node->clock.local_us - started_us;
        if (!goes_on) return 0;
    }
    return NEVER;
}

static int64_t expire(node *node, int64_t until_us) {
    if (node->store->is_replica || node->store->is_paused) return NEVER;
    switch (node->settings->store.active_expire) {
    case EXPIRE_BY_DEADLINE: return reclaim_due_keys(node, until_us);
    case EXPIRE_SAMPLED: return sample_keys(node, until_us);
    default: return NEVER;
    }
}

static int64_t come_down_to_limit(node *node, int64_t until_us) {
    while (eviction_is_behind(node->store)) {
        if (throttle_removals(node) != REMOVE_FREELY) return node->clock.local_ms + THROTTLE_STEP_MS;
        bool has_more = eviction_catch_up(node->store), goes_on = has_time(node, until_us);
        if (!has_more) break;
        if (!goes_on) return 0;
    }
    return NEVER;
}

static int64_t shrink_tables(node *node, int64_t until_us) {
    while (node->background.is_shrinking) {
        node->background.is_shrinking = store_shrink_tables(node->store);
        if (!has_time(node, until_us)) return 0;
    }
    return NEVER;
}

static int64_t sort_by_use(node *node, int64_t until_us) {
    while (use_order_sort(node->store))
        if (!has_time(node, until_us)) return 0;
    return NEVER;
}

static int64_t defragment(node *node, int64_t until_us) {
    defrag *defrag = &node->background.defrag;
    int64_t share_us = repl_stream_turn_us(node->stream) * defrag->cpu_percent / (100 - defrag->cpu_percent);
    until_us = MIN(until_us, node->clock.local_us + MAX(share_us, SHORTEST_SLICE_US));
    return defrag_run(defrag, &node->settings->defrag, node->store, &node->clock, until_us);
}

static void measure_rate(background *background, uint64_t commands, int64_t now_ms) {
    int64_t elapsed_ms = now_ms - background->counted_at_ms;
    if (elapsed_ms < RATE_PERIOD_MS) return;
    uint64_t counted = commands - MIN(commands, background->counted_commands);
    background->commands_per_second = (int64_t)counted * 1000 / elapsed_ms;
    background->counted_commands = commands;
    background->counted_at_ms = now_ms;
}

static void tick(node *node) {
    background *background = &node->background;
    int64_t hz = node->settings->node.hz;
    background->tick_due_ms = node->clock.local_ms + 1000 / hz;
    background->sampling_budget_us = 1000000 / hz * SAMPLING_PERCENT / 100;
    background->is_shrinking = true;
    clients_patrol(node->clients, hz);
    usage_cap_idle_times(node->store, &background->usage_hand, (size_t)((CAPPED_BUCKETS_PER_SECOND + hz - 1) / hz));
    measure_rate(background, node->dispatcher->commands_run, node->clock.local_ms);
}

/* Changes can earn as much time as the turn has taken, but no more: one FLUSHDB counts as millions of them. */
static int64_t slice_us(const node *node) {
    uint64_t changes = node->store->counters.changes;
    int64_t earned_us = US_PER_CHANGE * (int64_t)(changes - MIN(changes, node->background.seen_changes));
    int64_t turn_us = repl_stream_turn_us(node->stream);
    return MAX(time_slice_us(turn_us), MIN(earned_us, turn_us));
}

/* Each job leaves an equal part of the remaining time to every later one that is behind. */
static int64_t run_jobs(node *node) {
    static int64_t (*const jobs[])(struct node *, int64_t) = {expire, come_down_to_limit, shrink_tables, sort_by_use,
                                                              defragment};
    background *background = &node->background;
    int64_t end_us = node->clock.local_us + slice_us(node), next_ms = NEVER;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        background->jobs_behind &= ~(1U << i);
        int sharers = 1 + __builtin_popcount(background->jobs_behind >> i);
        int64_t wanted_ms = jobs[i](node, node->clock.local_us + (end_us - node->clock.local_us) / sharers);
        if (wanted_ms <= node->clock.local_ms || (jobs[i] == defragment && wanted_ms != NEVER))
            background->jobs_behind |= 1U << i;
        next_ms = MIN(next_ms, wanted_ms);
    }
    background->seen_changes = node->store->counters.changes;
    return next_ms;
}

int64_t background_run(node *node) {
    if (node->clock.local_ms >= node->background.tick_due_ms) tick(node);
    int64_t sample_ms = page_sample(node), throttle_ms = throttle_run(node);
    int64_t jobs_ms = run_jobs(node);
    throttle_end_turn(node);
    return MIN(MIN(node->background.tick_due_ms, sample_ms), MIN(throttle_ms, jobs_ms));
}
