/* The conditions that compare a key's string with an argument: IFEQ, IFNE, IFDEQ and IFDNE. */
#pragma once

#include "server/dispatch/call.h"

typedef enum comparison_kind { IFEQ, IFNE, IFDEQ, IFDNE } comparison_kind;

typedef struct comparison {
    comparison_kind kind;
    slice operand; /* a string, or for the last two kinds its digest */
} comparison;

/* Whether the word names a kind of comparison. */
bool comparison_kind_named(slice word, comparison_kind *kind);

/* Whether any argument from `first` on names one. Key flags follow this, and not the command's syntax, as in Redis. */
bool comparison_is_among(const slice *args, size_t first, size_t count);

/* The key has passed call_can_compare, or is absent, and then differs from everything. */
bool comparison_holds(const comparison *comparison, const key_ref *key);

/* Replies with an error and returns false if the key, which exists, is no string, or the operand is no digest. */
bool call_can_compare(call *call, const comparison *comparison, key_ref *key);
