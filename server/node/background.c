#include "server/node/background.h"

#include "common/number.h"
#include "common/time_slice.h"
#include "replication/sender.h"
#include "server/store/eviction/use_order.h"

enum {
    /* What each change adds to the slice: several times the cost of reclaiming a key and shrinking its table. */
    US_PER_CHANGE = 2,
    STEP_BUCKETS = 32,
    /* While a storm is throttled, it goes on by such steps, which keep scattered deadlines on time. */
    THROTTLED_STEP_BUCKETS = 8,
    SAMPLING_PERCENT = 25,
    RATE_PERIOD_MS = 1000,
    /* Old values are not recoded while a replica or a file is this far behind, or at this share of its limit. */
    RECODING_LAG_BYTES = 4 * MIB,
    RECODING_LAG_PERCENT = 25,
    CAPPED_BUCKETS_PER_SECOND = 512, /* enough for 900 million keys */
};

/* Commits the step that was just taken, and returns whether the slice has time for another. */
static bool has_time(background *background, int64_t until_us) {
    store_commit(background->store);
    clock_tick(background->clock);
    return background->clock->local_us < until_us;
}

static int64_t reclaim_due_keys(background *background, int64_t until_us) {
    while (expiry_next_ms(background->store) <= background->clock->now.ms) {
        removal_pace pace = throttle_removals(&background->throttle);
        if (pace != REMOVE_FREELY) {
            if (background->clock->local_ms < background->storm_resumes_ms) return background->storm_resumes_ms;
            background->storm_resumes_ms = background->clock->local_ms + THROTTLE_STEP_MS;
            if (pace == REMOVE_NOTHING) return background->storm_resumes_ms;
        }
        expiry_reclaim(background->store, pace == REMOVE_FREELY ? STEP_BUCKETS : THROTTLED_STEP_BUCKETS);
        if (!has_time(background, until_us)) return 0;
    }
    return saturating_add(background->clock->local_ms, expiry_next_ms(background->store) - background->clock->now.ms);
}

static int64_t sample_keys(background *background, int64_t until_us) {
    int64_t *budget_us = &background->sampling_budget_us;
    while (*budget_us > 0) {
        if (throttle_removals(&background->throttle) != REMOVE_FREELY)
            return background->clock->local_ms + THROTTLE_STEP_MS;
        int64_t started_us = background->clock->local_us;
        if (!expiry_sample(background->store)) *budget_us = 0;
        bool goes_on = has_time(background, until_us);
        *budget_us -= background->clock->local_us - started_us;
        if (!goes_on) return 0;
    }
    return NEVER;
}

static int64_t expire(background *background, int64_t until_us) {
    if (store_is_replica(background->store) || background->store->is_paused) return NEVER;
    switch (background->settings->store.active_expire) {
    case EXPIRE_BY_DEADLINE: return reclaim_due_keys(background, until_us);
    case EXPIRE_SAMPLED: return sample_keys(background, until_us);
    default: return NEVER;
    }
}

static int64_t come_down_to_limit(background *background, int64_t until_us) {
    while (eviction_is_behind(background->store)) {
        if (throttle_removals(&background->throttle) != REMOVE_FREELY)
            return background->clock->local_ms + THROTTLE_STEP_MS;
        bool has_more = eviction_catch_up(background->store), goes_on = has_time(background, until_us);
        if (!has_more) break;
        if (!goes_on) return 0;
    }
    return NEVER;
}

static int64_t shrink_tables(background *background, int64_t until_us) {
    while (background->is_shrinking) {
        background->is_shrinking = store_shrink_tables(background->store);
        if (!has_time(background, until_us)) return 0;
    }
    return NEVER;
}

static int64_t sort_by_use(background *background, int64_t until_us) {
    while (use_order_sort(background->store))
        if (!has_time(background, until_us)) return 0;
    return NEVER;
}

static int64_t train_dictionaries(background *background, int64_t until_us) {
    compressor_follow(&background->compressor);
    return trainer_run(&background->trainer, until_us);
}

/* An export would have to keep a copy of each value that changes. */
static bool may_recode(const store *store) { return !store_is_replica(store) && !store->is_paused && !store->guard; }

/* Acknowledgements count too, since sockets can hold tens of megabytes, behind which clients' writes would wait. */
static bool has_slow_reader(const repl_stream *stream) {
    size_t limit_bytes = MIN(RECODING_LAG_BYTES, stream->lag_limit_bytes / 100 * RECODING_LAG_PERCENT);
    list_each (each, &stream->senders, sender, node)
        if (each->state == STREAMING && each->acknowledged_offset + limit_bytes < repl_stream_offset(stream))
            return true;
    return repl_stream_longest_lag_bytes(stream) > limit_bytes ||
           repl_stream_has_reader_past(stream, RECODING_LAG_PERCENT);
}

/* It waits for a training, whose result may be what the values need. */
static int64_t recode_values(background *background, int64_t until_us) {
    if (!recoder_has_work(&background->recoder) || !may_recode(background->store) ||
        background->trainer.state != TRAINER_IDLE)
        return NEVER;
    if (has_slow_reader(background->stream)) return background->clock->local_ms + THROTTLE_STEP_MS;
    return recoder_run(&background->recoder, until_us);
}

static int64_t defragment(background *background, int64_t until_us) {
    if (background->store->guard) return NEVER;
    defrag *defrag = &background->defrag;
    int64_t share_us = repl_stream_turn_us(background->stream) * defrag->cpu_percent / (100 - defrag->cpu_percent);
    until_us = MIN(until_us, background->clock->local_us + MAX(share_us, SHORTEST_SLICE_US));
    return defrag_run(defrag, &background->settings->defrag, background->store, background->clock, until_us);
}

static int64_t explain(background *background, int64_t until_us) { return insight_run(background->insight, until_us); }

/* CONFIG RESETSTAT may have lowered the total. */
static void measure(rate *rate, uint64_t total, int64_t elapsed_ms) {
    *rate = (struct rate){total, (int64_t)(total - MIN(total, rate->total)) * 1000 / elapsed_ms};
}

static void measure_rates(background *background) {
    const clients *clients = background->clients;
    int64_t elapsed_ms = background->clock->local_ms - background->counted_at_ms;
    if (elapsed_ms < RATE_PERIOD_MS) return;
    measure(&background->commands, clients->host.dispatcher->commands_run, elapsed_ms);
    measure(&background->input_bytes, clients->counters.input_bytes, elapsed_ms);
    measure(&background->output_bytes, clients->counters.output_bytes, elapsed_ms);
    background->counted_at_ms = background->clock->local_ms;
}

static void tick(background *background) {
    int64_t hz = background->settings->node.hz;
    background->tick_due_ms = background->clock->local_ms + 1000 / hz;
    background->sampling_budget_us = 1000000 / hz * SAMPLING_PERCENT / 100;
    background->is_shrinking = true;
    clients_cron(background->clients, hz);
    usage_cap_idle_times(background->store, &background->usage_hand,
                         (size_t)((CAPPED_BUCKETS_PER_SECOND + hz - 1) / hz));
    store_drop_recent_copies(background->store);
    compressor_review(&background->compressor);
    if (may_recode(background->store)) recoder_drop_unused_dictionaries(&background->recoder);
    measure_rates(background);
}

/* Changes can earn as much time as the turn has taken, but no more: one FLUSHDB counts as millions of them. */
static int64_t slice_us(const background *background) {
    uint64_t changes = background->store->counters.changes;
    int64_t earned_us = US_PER_CHANGE * (int64_t)(changes - MIN(changes, background->seen_changes));
    int64_t turn_us = repl_stream_turn_us(background->stream);
    return MAX(time_slice_us(turn_us), MIN(earned_us, turn_us));
}

/* Each job leaves an equal part of the remaining time to every later one that is behind. */
static int64_t run_jobs(background *background) {
    static int64_t (*const jobs[])(struct background *, int64_t) = {
        expire, come_down_to_limit, shrink_tables, sort_by_use, train_dictionaries, recode_values, explain, defragment};
    int64_t end_us = background->clock->local_us + slice_us(background), next_ms = NEVER;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        background->jobs_behind &= ~(1U << i);
        int sharers = 1 + __builtin_popcount(background->jobs_behind >> i);
        int64_t wanted_ms =
            jobs[i](background, background->clock->local_us + (end_us - background->clock->local_us) / sharers);
        if (wanted_ms <= background->clock->local_ms || (jobs[i] == defragment && wanted_ms != NEVER))
            background->jobs_behind |= 1U << i;
        next_ms = MIN(next_ms, wanted_ms);
    }
    background->seen_changes = background->store->counters.changes;
    return next_ms;
}

int64_t background_run(background *background) {
    if (background->clock->local_ms >= background->tick_due_ms) tick(background);
    int64_t throttle_ms = throttle_run(&background->throttle);
    int64_t jobs_ms = run_jobs(background);
    throttle_end_turn(&background->throttle);
    return MIN(background->tick_due_ms, MIN(throttle_ms, jobs_ms));
}
