/* A member of a collection, as commands see it. */
#pragma once

#include "common/number.h"
#include "proto/value_types.h"

/* A hash's field has a name and a value, a sorted set's member a name and a score, and the others only a name. After a
 * read, `name` and `value` may point into `digits`, so the struct must not be copied. */
typedef struct member {
    slice name, value;
    double score;
    char digits[2][INTEGER_TEXT_BYTES];
} member;

/* Whether each member has a value or a score beside its name. */
static inline bool type_has_pairs(value_type type) { return type == TYPE_HASH || type == TYPE_SORTED_SET; }

/* A position in the order of a sorted set: by score, by name (where all scores are equal), or by both. */
typedef struct bound {
    bool has_score, has_name;
    double score;
    slice name;
    bool is_after_equals; /* else members that equal it come after it */
} bound;

static inline bound bound_at(double score, slice name) { return (bound){true, true, score, name}; }
