#include "server/node/throttle.h"

#include "server/node/node.h"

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

static void measure_writes(node *node) {
    throttle *throttle = &node->background.throttle;
    int64_t halvings = MIN(node->clock.local_ms / HALF_LIFE_MS - throttle->run_ms / HALF_LIFE_MS, 63);
    throttle->request_bytes >>= halvings;
    throttle->record_bytes >>= halvings;
    throttle->request_bytes += growth(node->clients->counters.input_bytes, throttle->seen_input_bytes);
    throttle->record_bytes += growth(repl_stream_unsealed_offset(node->stream), throttle->seen_offset);
}

static bool must_hold_writes(const node *node) {
    const throttle *throttle = &node->background.throttle;
    return node->stream->is_primary && throttle->record_bytes > AMPLIFICATION * throttle->request_bytes &&
           repl_stream_has_reader_past(node->stream, SLOWING_PERCENT) && budget_left_ms(throttle) > 0;
}

int64_t throttle_run(node *node) {
    throttle *throttle = &node->background.throttle;
    int64_t now_ms = node->clock.local_ms;
    charge_time(throttle, now_ms);
    measure_writes(node);
    throttle->run_ms = now_ms;

    bool is_holding = now_ms < throttle->holds_writes_until_ms;
    throttle->is_engaged = must_hold_writes(node);
    if (throttle->is_engaged && !is_holding) {
        throttle->holds_writes_until_ms = now_ms + budget_left_ms(throttle);
        pause_begin(node->clients, PAUSED_BY_THROTTLE, PAUSE_WRITES, throttle->holds_writes_until_ms);
    } else if (!throttle->is_engaged && is_holding) {
        throttle->holds_writes_until_ms = 0;
        pause_end(node->clients, PAUSED_BY_THROTTLE);
    }
    return throttle->is_engaged ? now_ms + THROTTLE_STEP_MS : NEVER;
}

removal_pace throttle_removals(node *node) {
    throttle *throttle = &node->background.throttle;
    bool is_at_risk =
        repl_stream_has_reader_past(node->stream, SLOWING_PERCENT) || buffers_have_reader_at_risk(node->clients);
    if (!is_at_risk || budget_left_ms(throttle) < THROTTLE_STEP_MS) return REMOVE_FREELY;
    throttle->is_engaged = true;
    return repl_stream_has_reader_past(node->stream, STOPPING_PERCENT) ? REMOVE_NOTHING : REMOVE_SLOWLY;
}

void throttle_end_turn(node *node) {
    node->background.throttle.seen_input_bytes = node->clients->counters.input_bytes;
    node->background.throttle.seen_offset = repl_stream_unsealed_offset(node->stream);
}
