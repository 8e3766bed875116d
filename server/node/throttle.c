#include "server/node/throttle.h"

enum {
    BUDGET_MS = 1000,
    /* How much of its limit a replica has used when removals are slowed, and when they are stopped. With long keys
     * even the slow pace is more than a slow link carries. */
    SLOWING_PERCENT = 50,
    STOPPING_PERCENT = 75,
    /* Records count as far larger than their requests from this many times their size. */
    AMPLIFICATION = 4,
    HALF_LIFE_MS = 250, /* of those two sizes */
};

static int64_t *spent_in(throttle *throttle, int64_t second) {
    return &throttle->spent_ms[(size_t)second % COUNT_OF(throttle->spent_ms)];
}

static void charge_time(throttle *throttle, int64_t now_ms) {
    int64_t new_seconds = MIN(now_ms / 1000 - throttle->run_ms / 1000, (int64_t)COUNT_OF(throttle->spent_ms));
    for (int64_t i = 0; i < new_seconds; i++) *spent_in(throttle, now_ms / 1000 - i) = 0;
    if (throttle->is_engaged) *spent_in(throttle, now_ms / 1000) += now_ms - throttle->run_ms;
    throttle->is_engaged = false;
}

static int64_t budget_left_ms(const throttle *throttle) {
    int64_t left_ms = BUDGET_MS;
    for (size_t i = 0; i < COUNT_OF(throttle->spent_ms); i++) left_ms -= throttle->spent_ms[i];
    return left_ms;
}

/* CONFIG RESETSTAT and a full sync can set the totals back. */
static uint64_t growth(uint64_t total, uint64_t seen) { return total - MIN(total, seen); }

static void measure_writes(throttle *throttle) {
    int64_t halvings = MIN(throttle->stream->host.clock->local_ms / HALF_LIFE_MS - throttle->run_ms / HALF_LIFE_MS, 63);
    throttle->request_bytes >>= halvings;
    throttle->record_bytes >>= halvings;
    throttle->request_bytes += growth(throttle->clients->counters.input_bytes, throttle->seen_input_bytes);
    throttle->record_bytes += growth(repl_stream_unsealed_offset(throttle->stream), throttle->seen_offset);
}

static bool must_hold_writes(const throttle *throttle) {
    return repl_stream_is_primary(throttle->stream) &&
           throttle->record_bytes > AMPLIFICATION * throttle->request_bytes &&
           repl_stream_has_reader_past(throttle->stream, SLOWING_PERCENT) && budget_left_ms(throttle) > 0;
}

int64_t throttle_run(throttle *throttle) {
    int64_t now_ms = throttle->stream->host.clock->local_ms;
    charge_time(throttle, now_ms);
    measure_writes(throttle);
    throttle->run_ms = now_ms;

    bool is_holding = now_ms < throttle->holds_writes_until_ms;
    throttle->is_engaged = must_hold_writes(throttle);
    if (throttle->is_engaged && !is_holding) {
        throttle->holds_writes_until_ms = now_ms + budget_left_ms(throttle);
        pause_begin(throttle->clients, PAUSED_BY_THROTTLE, PAUSE_WRITES, throttle->holds_writes_until_ms);
    } else if (!throttle->is_engaged && is_holding) {
        throttle->holds_writes_until_ms = 0;
        pause_end(throttle->clients, PAUSED_BY_THROTTLE);
    }
    return throttle->is_engaged ? now_ms + THROTTLE_STEP_MS : NEVER;
}

removal_pace throttle_removals(throttle *throttle) {
    bool is_at_risk = repl_stream_has_reader_past(throttle->stream, SLOWING_PERCENT) ||
                      buffers_have_reader_at_risk(throttle->clients);
    if (!is_at_risk || budget_left_ms(throttle) < THROTTLE_STEP_MS) return REMOVE_FREELY;
    throttle->is_engaged = true;
    return repl_stream_has_reader_past(throttle->stream, STOPPING_PERCENT) ? REMOVE_NOTHING : REMOVE_SLOWLY;
}

void throttle_end_turn(throttle *throttle) {
    throttle->seen_input_bytes = throttle->clients->counters.input_bytes;
    throttle->seen_offset = repl_stream_unsealed_offset(throttle->stream);
}
