/* Numbers as text. Parsing takes the whole slice or fails: no spaces, no trailing bytes. */
#pragma once

#include <float.h>

#include "common/containers/slice.h"

enum { INTEGER_TEXT_BYTES = 20, DOUBLE_TEXT_BYTES = 32 };
enum { FRACTION_DIGITS = 17, DECIMAL_TEXT_BYTES = LDBL_MAX_10_EXP + FRACTION_DIGITS + sizeof "-1." };

/* Only the canonical spelling: no plus sign, no leading zeros, no "-0". */
bool parse_integer(slice text, int64_t *value);

/* What strtod takes, with the infinities but without NaN, overflow or underflow to zero. */
bool parse_double(slice text, double *value);
bool parse_long_double(slice text, long double *value);

/* Parses the end of a score range as Redis does: anything that strtod takes except NaN. That includes empty text,
 * leading spaces, numbers out of range, and bytes after a NUL. */
bool parse_double_leniently(slice text, double *value);

/* These write at the start of `text`, with no NUL, and return what they wrote. */
slice format_integer(char text[static INTEGER_TEXT_BYTES], int64_t value);
slice format_unsigned(char *text, uint64_t value); /* it needs count_digits bytes */

size_t count_digits(uint64_t value);

/* Spelled as Redis spells it. It reads back as the same value. */
slice format_double(char text[static DOUBLE_TEXT_BYTES], double value);

/* For a finite value: without an exponent, trailing zeros or a sign on zero. */
slice format_decimal(char text[static DECIMAL_TEXT_BYTES], long double value);

/* Two lower-case digits for each byte. */
static inline slice format_hex(char *text, slice bytes) {
    for (size_t i = 0; i < bytes.length; i++) {
        text[2 * i] = "0123456789abcdef"[(uint8_t)bytes.data[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 15];
    }
    return (slice){text, 2 * bytes.length};
}

static inline int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return b > 0 ? INT64_MAX : INT64_MIN;
}
