/* Checks that a history of operations on one list could have come from a single server.
 *
 * Each write appends its own number, so the list at the end gives the one order in which the writes can have taken
 * effect, and each reply names a place in that order. That leaves nothing to search for: the history is linearizable
 * exactly if no operation lies before one that had ended when it began. */
#pragma once

#include "common/containers/buffer.h"

typedef enum outcome {
    OUTCOME_UNKNOWN, /* no reply came */
    REFUSED,         /* so a write must not have run */
    SAW_LENGTH,      /* of the list; for a write, with its own element */
    SAW_LAST,        /* the number in the last element */
} outcome;

enum { NO_OPERATION = -1 };

typedef struct operation {
    bool is_write;
    int node;
    int64_t previous; /* on the same connection, or NO_OPERATION */
    outcome outcome;
    int64_t value;
} operation;

typedef struct operation_history {
    buffer operations;
    buffer events; /* an operation's number as it begins, and again if it ends: in the order of true time */
    char violation[160];
} operation_history;

/* Returns the operation's number. */
int64_t history_begin(operation_history *history, operation begun);
void history_end(operation_history *history, int64_t number, outcome outcome, int64_t value);

/* `list` is the numbers in the list, as read after the last operation has ended. Returns NULL, or what is wrong. */
const char *history_find_violation(operation_history *history, const int64_t *list, size_t length);

void history_free(operation_history *history);
