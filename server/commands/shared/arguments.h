/* Arguments that several families take. As in call.h, a helper that returns false has replied with the error. */
#pragma once

#include "server/dispatch/call.h"

bool call_long_double(call *call, slice text, long double *value);

/* Reads an integer of at least `least`. Anything else gets "ERR " and `error_text` as its reply. */
bool call_at_least(call *call, slice text, int64_t least, const char *error_text, size_t *value);

/* Reads an integer whose sign gives a direction. INT64_MIN is refused, because it cannot be negated. */
bool call_negatable(call *call, slice text, int64_t *value);

/* Reads how many elements to pop. */
static inline bool call_count(call *call, slice text, size_t *count) {
    return call_at_least(call, text, 0, "value is out of range, must be positive", count);
}

/* Reads a timeout in whole milliseconds. */
bool call_timeout_ms(call *call, slice text, int64_t *timeout_ms);

/* How a command states a time. */
typedef enum time_form { IN_SECONDS, IN_MILLISECONDS, AT_UNIX_SECONDS, AT_UNIX_MILLISECONDS } time_form;

static inline bool time_form_is_unix(time_form form) { return form == AT_UNIX_SECONDS || form == AT_UNIX_MILLISECONDS; }

static inline int64_t time_form_unit_ms(time_form form) {
    return form == IN_SECONDS || form == AT_UNIX_SECONDS ? 1000 : 1;
}

/* Returns whether the word is EX, PX, EXAT or PXAT, and sets the form of the time that follows it. */
static inline bool time_form_of_option(slice word, time_form *form) {
    static const char *const words[] = {
        [IN_SECONDS] = "ex", [IN_MILLISECONDS] = "px", [AT_UNIX_SECONDS] = "exat", [AT_UNIX_MILLISECONDS] = "pxat"};
    for (*form = 0; *form < COUNT_OF(words); ++*form)
        if (slice_is(word, words[*form])) return true;
    return false;
}

/* A deadline in that form, but in milliseconds. */
static inline int64_t time_form_ms(time_form form, const moment *now, int64_t deadline_ms) {
    return time_form_is_unix(form) ? moment_to_unix_ms(now, deadline_ms) : deadline_ms - now->ms;
}

/* Reads a time as a deadline on the cluster clock, which may be in the past. call_positive_deadline refuses numbers
 * below 1. */
bool call_deadline(call *call, slice text, time_form form, int64_t *deadline_ms);
bool call_positive_deadline(call *call, slice text, time_form form, int64_t *deadline_ms);

/* The positions `first` to `last`, which count from the end if negative. */
typedef struct index_range {
    int64_t first, last;
} index_range;

/* Reads the two arguments at `words`. */
bool call_range(call *call, const slice *words, index_range *range);

typedef struct index_span {
    size_t first, count;
} index_span;

/* The part of a range that lies within `length` items. */
static inline index_span range_clip(index_range range, size_t length) {
    int64_t count = (int64_t)length;
    int64_t first = range.first < 0 ? MAX(range.first + count, 0) : range.first;
    int64_t last = range.last < 0 ? range.last + count : MIN(range.last, count - 1);
    return first > last ? (index_span){0} : (index_span){(size_t)first, (size_t)(last - first + 1)};
}

/* Like range_clip, but as for GETRANGE: a range that ends before the string's start still includes its first byte. */
static inline index_span range_clip_in_string(index_range range, size_t length) {
    range.last = MAX(range.last, -(int64_t)length);
    return range_clip(range, length);
}
