/* A member of a collection, as commands see it. */
#pragma once

#include "common/number.h"
#include "proto/value_types.h"

/* A hash's field has a name, a value and a deadline, a sorted set's member a name and a score, and the others only a
 * name. After a read, `name` and `value` may point into `digits`, so the struct must not be copied. */
typedef struct member {
    slice name, value;
    double score;
    int64_t deadline_ms; /* or NEVER, as for every member that is read from another type */
    bool is_compressed;  /* `value` is in the form of compression/compressed_value.h */
    char digits[2][INTEGER_TEXT_BYTES];
} member;

static inline bool member_is_dead(const member *member, int64_t now_ms) { return member->deadline_ms <= now_ms; }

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
