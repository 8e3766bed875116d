#include "server/node/background.h"

#include "common/number.h"
#include "server/node/node.h"

enum {
    SLICE_US = 500,
    STEP_BUCKETS = 32,
    /* While a storm is paused, it goes on at this trickle, which keeps scattered deadlines on time. */
    PAUSED_STEP_BUCKETS = 8,
    PAUSED_STEP_MS = 5,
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

/* A mass of Deletes could push a link out of the backlog, so they wait for a replica that is slow but alive. */
static bool must_wait_for_replicas(const node *node) {
    return feed_has_live_replica_behind(node->feed, node->feed->lag_limit_bytes / 4);
}

/* With long keys or a very slow link, a replica goes on falling behind during the pause. */
static bool is_trickle_too_much(const node *node) {
    return feed_has_live_replica_behind(node->feed, node->feed->lag_limit_bytes / 2);
}

static int64_t reclaim_due_keys(node *node, int64_t until_us) {
    background *background = &node->background;
    while (expiry_next_ms(node->store) <= node->clock.now.ms) {
        bool is_paused = must_wait_for_replicas(node);
        if (is_paused && node->clock.local_ms < background->storm_resumes_ms) return background->storm_resumes_ms;
        if (is_paused) background->storm_resumes_ms = node->clock.local_ms + PAUSED_STEP_MS;
        if (is_paused && is_trickle_too_much(node)) return background->storm_resumes_ms;
        expiry_reclaim(node->store, is_paused ? PAUSED_STEP_BUCKETS : STEP_BUCKETS);
        if (!has_time(node, until_us)) return 0;
    }
    return saturating_add(node->clock.local_ms, expiry_next_ms(node->store) - node->clock.now.ms);
}

static int64_t sample_keys(node *node, int64_t until_us) {
    int64_t *budget_us = &node->background.sampling_budget_us;
    while (*budget_us > 0 && !must_wait_for_replicas(node)) {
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
        if (must_wait_for_replicas(node)) return node->clock.local_ms + PAUSED_STEP_MS;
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

static int64_t defragment(node *node, int64_t until_us) {
    return defrag_run(&node->background.defrag, &node->settings->defrag, node->store, &node->clock, until_us);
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

int64_t background_run(node *node) {
    static int64_t (*const jobs[])(struct node *, int64_t) = {expire, come_down_to_limit, shrink_tables, defragment};
    if (node->clock.local_ms >= node->background.tick_due_ms) tick(node);
    int64_t sample_ms = page_sample(node), next_ms = MIN(node->background.tick_due_ms, sample_ms);
    int64_t until_us = node->clock.local_us + SLICE_US;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        int64_t wanted_ms = jobs[i](node, until_us);
        next_ms = MIN(next_ms, wanted_ms);
    }
    return next_ms;
}
