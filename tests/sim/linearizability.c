#include "tests/sim/linearizability.h"

#include <stdio.h>

/* The n-th write has the place 2n, and a read behind it 2n + 1. An operation that has had no effect has place 0. */
typedef struct placed {
    int64_t place;
    bool has_begun;
} placed;

static operation *operation_at(const operation_history *history, int64_t number) {
    return BUFFER_ITEMS(&history->operations, operation) + number;
}

static int64_t count_operations(const operation_history *history) {
    return (int64_t)BUFFER_COUNT(&history->operations, operation);
}

int64_t history_begin(operation_history *history, operation begun) {
    int64_t number = count_operations(history);
    *BUFFER_PUSH(&history->operations, operation) = begun;
    *BUFFER_PUSH(&history->events, int64_t) = number;
    return number;
}

void history_end(operation_history *history, int64_t number, outcome outcome, int64_t value) {
    operation_at(history, number)->outcome = outcome;
    operation_at(history, number)->value = value;
    *BUFFER_PUSH(&history->events, int64_t) = number;
}

static const char *blame(operation_history *history, int64_t number, const char *what) {
    const operation *blamed = operation_at(history, number);
    snprintf(history->violation, sizeof history->violation, "%s %" PRId64 " on node %d %s",
             blamed->is_write ? "Write" : "Read", number, blamed->node, what);
    return history->violation;
}

static bool is_write(const operation_history *history, int64_t number) {
    return number >= 0 && number < count_operations(history) && operation_at(history, number)->is_write;
}

static const char *place_writes(operation_history *history, placed *all, const int64_t *list, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (!is_write(history, list[i])) return "The list holds what nobody wrote";
        if (all[list[i]].place) return blame(history, list[i], "ran twice");
        if (operation_at(history, list[i])->outcome == REFUSED) return blame(history, list[i], "was refused, but ran");
        all[list[i]].place = 2 * (int64_t)(i + 1);
    }
    return NULL;
}

static const char *place_replies(operation_history *history, placed *all, size_t length) {
    for (int64_t i = 0; i < count_operations(history); i++) {
        const operation *each = operation_at(history, i);
        if (each->outcome < SAW_LENGTH) continue;
        if (each->is_write) {
            if (all[i].place != 2 * each->value) return blame(history, i, "was acknowledged, and then lost");
            continue;
        }
        bool is_kept = each->outcome == SAW_LENGTH ? each->value <= (int64_t)length
                                                   : is_write(history, each->value) && all[each->value].place;
        if (!is_kept) return blame(history, i, "saw a write that was then lost");
        all[i].place = 1 + (each->outcome == SAW_LENGTH ? 2 * each->value : all[each->value].place);
    }
    return NULL;
}

static const char *check_order(operation_history *history, placed *all) {
    int64_t latest_ended = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&history->events, int64_t); i++) {
        int64_t number = BUFFER_ITEMS(&history->events, int64_t)[i], place = all[number].place;
        int64_t previous = operation_at(history, number)->previous;
        if (all[number].has_begun)
            latest_ended = MAX(latest_ended, place);
        else if (place && place < latest_ended)
            return blame(history, number, "is stale: it lies before one that had ended when it began");
        else if (place && previous != NO_OPERATION && place < all[previous].place)
            return blame(history, number, "has overtaken the one before it on its connection");
        all[number].has_begun = true;
    }
    return NULL;
}

const char *history_find_violation(operation_history *history, const int64_t *list, size_t length) {
    buffer places = {0};
    for (int64_t i = 0; i < count_operations(history); i++) *BUFFER_PUSH(&places, placed) = (placed){0};
    placed *all = BUFFER_ITEMS(&places, placed);
    const char *violation = place_writes(history, all, list, length);
    if (!violation) violation = place_replies(history, all, length);
    if (!violation) violation = check_order(history, all);
    buffer_free(&places);
    return violation;
}

void history_free(operation_history *history) {
    buffer_free(&history->operations);
    buffer_free(&history->events);
}
