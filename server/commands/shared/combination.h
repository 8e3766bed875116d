/* Unions, intersections and differences of sets and sorted sets. A plain set counts as one whose scores are all 1. */
#pragma once

#include "server/commands/shared/member_results.h"

typedef enum set_operation { UNION, INTERSECTION, DIFFERENCE } set_operation;
typedef enum aggregate { SUM, LEAST, GREATEST } aggregate;

typedef struct operand {
    const entry *set; /* NULL for a missing key */
    double weight;
    size_t count, position; /* of its members, and among the keys */
} operand;

typedef struct combination {
    set_operation operation;
    aggregate aggregate;
    bool ignores_scores; /* AGGREGATE COUNT: a sum in which every score is 1 */
    buffer operands;
} combination;

static inline combination combination_make(const call *call, set_operation operation) {
    return (combination){operation, .operands.meter = call->reply->bytes.meter};
}

static inline void combination_free(combination *combination) { buffer_free(&combination->operands); }

static inline size_t operand_count(const combination *combination) {
    return BUFFER_COUNT(&combination->operands, operand);
}

static inline operand *operand_at(const combination *combination, size_t index) {
    return BUFFER_ITEMS(&combination->operands, operand) + index;
}

/* Adds an operand with the weight 1. */
void combination_add(combination *combination, const entry *set);

/* These need at least one operand, and may reorder them. */

/* The result is in no particular order. */
member_list combination_compute(combination *combination, const call *call);

/* The size of an intersection, up to the limit unless that is 0. */
size_t combination_count(combination *combination, const call *call, size_t limit);
