/* NX, XX, GT and LT, as EXPIRE and HEXPIRE take them. */
#pragma once

#include "common/containers/slice.h"

typedef struct ttl_conditions {
    bool if_lasting, if_expiring, if_later, if_earlier;
} ttl_conditions;

/* Returns false if the word is none of the four. */
static inline bool ttl_conditions_add(ttl_conditions *asked, slice word) {
    bool *named = slice_is(word, "nx")   ? &asked->if_lasting
                  : slice_is(word, "xx") ? &asked->if_expiring
                  : slice_is(word, "gt") ? &asked->if_later
                  : slice_is(word, "lt") ? &asked->if_earlier
                                         : NULL;
    if (named) *named = true;
    return named;
}

/* NULL, or the error for conditions that exclude each other. */
static inline const char *ttl_conditions_conflict(ttl_conditions asked) {
    if (asked.if_lasting && (asked.if_expiring || asked.if_later || asked.if_earlier))
        return "ERR NX and XX, GT or LT options at the same time are not compatible";
    return asked.if_later && asked.if_earlier ? "ERR GT and LT options at the same time are not compatible" : NULL;
}

static inline bool ttl_conditions_hold(ttl_conditions asked, int64_t old_ms, int64_t new_ms) {
    return (!asked.if_lasting || old_ms == NEVER) && (!asked.if_expiring || old_ms != NEVER) &&
           (!asked.if_later || new_ms > old_ms) && (!asked.if_earlier || new_ms < old_ms);
}
