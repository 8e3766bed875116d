#include "server/insight/request_sample.h"

enum {
    PERIOD_MS = 100,
    /* The interval doubles when a period has had the first number of samples, and shrinks if it ends below the second.
     */
    MOST_SAMPLES = 256,
    FEWEST_SAMPLES = 96,
    LONGEST_INTERVAL = 1024,
    /* Of a request with more keys, evenly spaced ones stand for the rest. */
    KEYS_WHEN_IDLE = 256,
    KEYS_UNDER_LOAD = 8,
};

/* A fixed distance could fall in step with a client that repeats a sequence of requests. */
static int64_t draw_distance(request_sample *sample) {
    return 1 + (int64_t)random_below(&sample->generator, (uint64_t)(2 * sample->interval - 1));
}

static void take_key(request_sample *sample, const call *call, slice key, uint32_t count, size_t bytes_each) {
    key_ref found = store_locate(call->store, call->session->database, key);
    if (found.entry && entry_is_dead(found.entry, call->store->now->ms)) found.entry = NULL;
    key_event_kind kind = call->known->row->flags & WRITES ? SAMPLED_WRITE : found.entry ? SAMPLED_HIT : SAMPLED_MISS;
    key_event event = key_event_of(&found, kind, count);
    event.traffic_bytes = (uint64_t)count * bytes_each;
    sample->take(sample->context, &event);
    sample->taken++;
}

static size_t length_of(const key_run *run) { return (run->end - run->first + run->step - 1) / run->step; }

/* The keys share the bytes equally. */
static void take_keys(request_sample *sample, const call *call, uint64_t count, size_t bytes) {
    request_keys keys = request_find_keys(call->known, call->args, call->count);
    size_t key_count = 0;
    for (size_t i = 0; i < keys.run_count; i++) key_count += length_of(&keys.runs[i]);
    if (!key_count) return;
    for (size_t i = 0; i < call->count; i++) bytes += call->args[i].length;

    size_t stride = 1 + (key_count - 1) / (sample->interval == 1 ? KEYS_WHEN_IDLE : KEYS_UNDER_LOAD);
    for (const key_run *run = keys.runs; run < keys.runs + keys.run_count; run++)
        for (size_t i = random_below(&sample->generator, stride); i < length_of(run); i += stride)
            take_key(sample, call, call->args[run->first + i * run->step], (uint32_t)MIN(count * stride, UINT32_MAX),
                     bytes / key_count);
}

/* The requests that this one stands for, rounded at random. One that costs more than any distance is always taken. */
static uint64_t weigh(request_sample *sample, int64_t *left, int64_t cost) {
    if (cost >= 2 * sample->interval - 1) {
        *left = draw_distance(sample);
        return 1;
    }
    uint64_t covered = 0;
    for (; *left <= 0; *left += draw_distance(sample)) covered += (uint64_t)sample->interval;
    return (covered + random_below(&sample->generator, (uint64_t)cost)) / (uint64_t)cost;
}

static void set_interval(request_sample *sample, int64_t interval) {
    sample->taken = 0;
    if (interval == sample->interval) return;
    sample->interval = interval;
    sample->host->dispatcher->sample.calls_left = draw_distance(sample);
}

void request_sample_note(request_sample *sample, const call *call, size_t reply_bytes) {
    uint64_t count = weigh(sample, &call->dispatcher->sample.calls_left, call_sample_cost(call, reply_bytes));
    unsigned flags = call->known->row->flags;
    /* A script's commands count in its place. */
    if (!count || !(flags & (READS | WRITES)) || flags & (RUNS_SCRIPT | UNCOUNTED_READ)) return;
    take_keys(sample, call, count, reply_bytes);
    if (sample->taken < MOST_SAMPLES) return;
    set_interval(sample, MIN(2 * sample->interval, LONGEST_INTERVAL));
    sample->period_ends_ms = sample->host->clock->local_ms + PERIOD_MS;
}

void request_sample_follow_load(request_sample *sample) {
    if (sample->host->clock->local_ms < sample->period_ends_ms) return;
    sample->period_ends_ms = sample->host->clock->local_ms + PERIOD_MS;
    int64_t share = (int64_t)MIN(sample->taken, FEWEST_SAMPLES);
    set_interval(sample, MAX(sample->interval * share / FEWEST_SAMPLES, 1));
}
