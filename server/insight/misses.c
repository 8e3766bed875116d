#include "server/insight/misses.h"

#include <stdio.h>

#include "server/dispatch/call.h"

enum { PERIOD_MS = 5 * 60 * 1000, TICK_MS = 10, WIDENING_MS = 30000, HIGHEST_OVERHEAD_BYTES = 64 };

/* The simulation's steps would run out after two years. */
#define LONGEST_SIMULATION_MS ((int64_t)365 * 24 * 3600 * 1000)

/* A unit of work takes a few nanoseconds. When the simulation has used up its credit, it takes fewer keys. */
enum {
    WORK_PER_MS = 500,
    REQUESTS_PER_WORK = 4,
    REPLACED_WRITE_WORK = 10, /* it is not simulated, but passing it on costs too */
    HIGHEST_CREDIT = 10000000,
    CREDIT_AFTER_NARROWING = 200000,
    NARROWEST_FOR_WORK = 128, /* one key in so many */
};

static miss_totals present_totals(const misses *misses) {
    const insight_host *host = misses->host;
    miss_totals totals = {insight_total_reads(host), host->store->counters.misses + host->replica_misses};
    memcpy(totals.excess_misses, misses->excess_misses, sizeof totals.excess_misses);
    return totals;
}

static uint64_t total_requests(const misses *misses) {
    return insight_total_reads(misses->host) + misses->host->store->counters.changes;
}

static void begin_periods(misses *misses, miss_totals totals) {
    for (int i = 0; i < MISS_PERIODS; i++) misses->period_starts[i] = totals;
    misses->period_end_ms = misses->host->clock->local_ms + PERIOD_MS;
}

void misses_init(misses *misses, insight_host *host) {
    *misses = (struct misses){host, .maxmemory_bytes = host->store->host.options->maxmemory_bytes,
                              .work_limit = HIGHEST_CREDIT};
    miniature_init(&misses->miniature, host);
    begin_periods(misses, present_totals(misses));
}

void misses_free(misses *misses) { miniature_free(&misses->miniature); }

void misses_restart(misses *misses) {
    misses_free(misses);
    misses_init(misses, misses->host);
}

void misses_reset_statistics(misses *misses) {
    memset(misses->excess_misses, 0, sizeof misses->excess_misses);
    begin_periods(misses, (miss_totals){0});
}

static bool has_other_options(const misses *misses) {
    const store_options *options = misses->host->store->host.options;
    return options->maxmemory_bytes != misses->maxmemory_bytes || options->policy != misses->miniature.policy;
}

/* What was counted holds only for the old sizes and policy. */
static void follow_options(misses *misses) {
    if (!has_other_options(misses)) return;
    misses->maxmemory_bytes = misses->host->store->host.options->maxmemory_bytes;
    miniature_reconsider(&misses->miniature);
    begin_periods(misses, present_totals(misses));
}

static void add_credit(misses *misses) {
    uint64_t requests = total_requests(misses);
    int64_t now_ms = misses->host->clock->local_ms;
    uint64_t earned = (uint64_t)MAX(now_ms - misses->credited_ms, 0) * WORK_PER_MS +
                      (requests - MIN(requests, misses->credited_requests)) / REQUESTS_PER_WORK;
    misses->work_limit = MIN(misses->work_limit + earned, misses->miniature.work + HIGHEST_CREDIT);
    misses->credited_requests = requests;
    misses->credited_ms = now_ms;
}

static void limit_work(misses *misses) {
    miniature *miniature = &misses->miniature;
    add_credit(misses);
    if (miniature->work <= misses->work_limit) return;
    if (miniature->bound > WHOLE_BOUND / NARROWEST_FOR_WORK) miniature_set_bound(miniature, miniature->bound * 3 / 4);
    misses->work_limit = miniature->work + CREDIT_AFTER_NARROWING;
}

static void simulate_pending_write(misses *misses) {
    if (misses->pending_write.count) miniature_write(&misses->miniature, &misses->pending_write, misses->excess_misses);
    misses->pending_write.count = 0;
}

static void note_write(misses *misses, const key_event *event) {
    key_event *pending = &misses->pending_write;
    uint64_t command = misses->host->dispatcher->commands_run;
    if (command != misses->pending_command || event->hash != pending->hash || event->database != pending->database)
        simulate_pending_write(misses);
    else
        misses->miniature.work += REPLACED_WRITE_WORK;
    *pending = (key_event){SAMPLED_WRITE,
                           event->database,
                           .hash = event->hash,
                           .rank = event->rank,
                           .count = 1,
                           .entry_bytes = event->entry_bytes,
                           .deadline_ms = event->deadline_ms};
    misses->pending_command = command;
}

/* The simulated caches expire and evict by themselves. */
void misses_note_key(misses *misses, const key_event *event) {
    if (event->kind == SAMPLED_EXPIRY || event->kind == SAMPLED_EVICTION) return;
    follow_options(misses);
    if (event->kind != SAMPLED_WRITE) simulate_pending_write(misses);
    if (event->kind == SAMPLED_WRITE)
        note_write(misses, event);
    else if (event->kind == SAMPLED_DELETE)
        miniature_delete(&misses->miniature, event);
    else
        miniature_read(&misses->miniature, event, misses->excess_misses);
    if (misses->miniature.work > misses->work_limit) limit_work(misses);
}

/* With no key left there is nothing to catch up with, so the sample can take all keys again at once. */
void misses_note_flush(misses *misses, int database) {
    simulate_pending_write(misses);
    if (store_total_key_count(misses->host->store)) {
        miniature_flush(&misses->miniature, database);
        return;
    }
    if (!misses->miniature.key_count && misses->miniature.bound == WHOLE_BOUND) return;
    uint64_t work = misses->miniature.work;
    miniature_free(&misses->miniature);
    miniature_init(&misses->miniature, misses->host);
    misses->miniature.work = work;
}

static size_t overhead_bytes_per_key(const store *store) {
    size_t bytes = store->density.ghost_count + store->density.reserved_bytes;
    for (int i = 0; i < store->occupancy.count; i++) bytes += store_occupied(store, i)->overhead.bytes;
    return MIN(bytes / MAX(store_total_key_count(store), 1), HIGHEST_OVERHEAD_BYTES);
}

/* The caches know nothing of the past of the keys that this adds, so it adds few at a time. */
static void widen_sample(misses *misses) {
    miniature *miniature = &misses->miniature;
    if (miniature_is_roomy(miniature) && misses->work_limit > miniature->work + HIGHEST_CREDIT / 2)
        miniature_set_bound(miniature, miniature->bound + miniature->bound / 8 + 1);
}

void misses_run(misses *misses) {
    follow_options(misses);
    simulate_pending_write(misses);
    int64_t now_ms = misses->host->clock->local_ms;
    if (now_ms < misses->next_tick_ms) return;
    if (misses->host->store->now->ms - misses->miniature.began_ms > LONGEST_SIMULATION_MS) misses_restart(misses);
    misses->next_tick_ms = now_ms + TICK_MS;
    misses->miniature.overhead_bytes = overhead_bytes_per_key(misses->host->store);
    add_credit(misses);
    if (now_ms >= misses->next_widening_ms) {
        misses->next_widening_ms = now_ms + WIDENING_MS;
        widen_sample(misses);
    }
    for (; now_ms >= misses->period_end_ms; misses->period_end_ms += PERIOD_MS) {
        memmove(misses->period_starts, misses->period_starts + 1, (MISS_PERIODS - 1) * sizeof(miss_totals));
        misses->period_starts[MISS_PERIODS - 1] = present_totals(misses);
    }
}

uint64_t misses_covered_reads(const misses *misses) {
    if (store_is_replica(misses->host->store) || has_other_options(misses)) return 0;
    uint64_t reads = insight_total_reads(misses->host);
    return reads - MIN(reads, misses->period_starts[0].reads);
}

/* Chance can make a size look worse than a smaller one. The present size is the best known, so the others yield. */
static void make_falling(miss_point points[static MISS_CURVE_POINTS]) {
    int present = 0;
    while (miniature_quarters[present] < 4) present++;
    for (int i = present + 1; i < MISS_CURVE_POINTS; i++) points[i].share = MIN(points[i].share, points[i - 1].share);
    for (int i = present - 1; i >= 0; i--) points[i].share = MAX(points[i].share, points[i + 1].share);
}

size_t misses_curve(const misses *misses, miss_point points[static MISS_CURVE_POINTS]) {
    const miss_totals *start = &misses->period_starts[0], now = present_totals(misses);
    uint64_t reads = misses_covered_reads(misses);
    for (int i = 0; i < MISS_CURVE_POINTS; i++) {
        double missed = (double)now.misses - (double)start->misses + now.excess_misses[i] - start->excess_misses[i];
        double share = reads ? MIN(MAX(missed / (double)reads, 0), 1) : 0;
        points[i] = (miss_point){miniature_full_bytes(&misses->miniature, i), share, miniature_quarters[i] == 4};
    }
    make_falling(points);
    return reads ? MISS_CURVE_POINTS : 0;
}

void misses_reply(const misses *misses, call *call) {
    if (!insight_admits(call)) return;
    miss_point points[MISS_CURVE_POINTS];
    misses_curve(misses, points);
    reply_array(call->reply, MISS_CURVE_POINTS);
    for (int i = 0; i < MISS_CURVE_POINTS; i++) {
        reply_array(call->reply, 2);
        reply_integer(call->reply, (int64_t)points[i].bytes);
        reply_double(call->reply, (double)(int64_t)(points[i].share * 10000 + 0.5) / 10000);
    }
}

enum { PER_MILLION = 1000000 };

static void collect_curve(const void *module, series *series) {
    miss_point points[MISS_CURVE_POINTS];
    for (size_t i = 0, count = misses_curve(module, points); i < count; i++) {
        char factor[16];
        snprintf(factor, sizeof factor, "%g", miniature_quarters[i] / 4.0);
        series_add(series, LABEL_VALUES(factor), (int64_t)(points[i].share * PER_MILLION));
    }
}

static int64_t read_covered(const void *module) { return (int64_t)misses_covered_reads(module); }

static int64_t read_keys(const void *module) { return (int64_t)((const misses *)module)->miniature.key_count; }

static void write_share(const void *module, buffer *text) {
    buffer_print(text, "%.6f", miniature_share(&((const misses *)module)->miniature));
}

const metric misses_metrics[] = {
    {"Stats", "miss_curve_reads", METRIC_GAUGE, .read = read_covered,
     .help = "The reads that `LAPSE MISSES` covers, with those on replicas."},
    {"Stats", "miss_curve_sampled_keys", METRIC_GAUGE, .read = read_keys,
     .help = "The keys that it simulates. A few thousand put it within about 2 points."},
    {"Stats", "miss_curve_sampled_share", METRIC_TEXT, .write = write_share,
     .help = "The share of all keys that it simulates, from 0 to 1."},
    {"Stats", NULL, METRIC_FAMILY, .series = "predicted_miss_ratio", .labels = "memory_factor",
     .collect = collect_curve, .per_unit = PER_MILLION,
     .help = "On a primary: the share of reads that would miss with so many times the memory."},
    {0},
};
