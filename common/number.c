#include "common/number.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Room for every digit of the largest long double. */
enum { LONGEST_FLOAT_BYTES = 5 * 1024 };

bool parse_integer(slice text, int64_t *value) {
    bool negative = text.length > 1 && text.data[0] == '-';
    slice digits = negative ? slice_after(text, 1) : text;
    if (digits.length == 0 || digits.length > 19 || (digits.data[0] == '0' && text.length > 1)) return false;

    uint64_t magnitude = 0;
    for (size_t i = 0; i < digits.length; i++) {
        unsigned digit = (unsigned char)digits.data[i] - (unsigned)'0';
        if (digit > 9) return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative) return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

static bool terminate_float(char copy[static LONGEST_FLOAT_BYTES], slice text) {
    if (text.length == 0 || text.length >= LONGEST_FLOAT_BYTES || isspace((unsigned char)text.data[0])) return false;
    *slice_copy(copy, text) = '\0';
    errno = 0;
    return true;
}

static bool is_in_range(int category) {
    return category != FP_NAN && !(errno == ERANGE && (category == FP_INFINITE || category == FP_ZERO));
}

bool parse_double(slice text, double *value) {
    int64_t integer;
    if (parse_integer(text, &integer)) {
        *value = (double)integer;
        return true;
    }
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (!terminate_float(copy, text)) return false;
    *value = strtod(copy, &end);
    return end == copy + text.length && is_in_range(fpclassify(*value));
}

bool parse_long_double(slice text, long double *value) {
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (!terminate_float(copy, text)) return false;
    *value = strtold(copy, &end);
    return end == copy + text.length && is_in_range(fpclassify(*value));
}

slice format_integer(char text[static INTEGER_TEXT_BYTES], int64_t value) {
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    size_t length = value < 0 ? 2 : 1;
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10) length++;

    char *digit = text + length;
    do *--digit = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (value < 0) text[0] = '-';
    return (slice){text, length};
}

slice format_double(char text[static DOUBLE_TEXT_BYTES], double value) {
    if (value != 0 && fabs(value) < 0x1p53 && value == (double)(int64_t)value)
        return format_integer(text, (int64_t)value);
    int length = 0;
    for (int digits = 15; digits <= 17; digits++) {
        length = snprintf(text, DOUBLE_TEXT_BYTES, "%.*g", digits, isnan(value) ? NAN : value);
        if (strtod(text, NULL) == value) break;
    }
    return (slice){text, (size_t)length};
}

slice format_decimal(char text[static DECIMAL_TEXT_BYTES], long double value) {
    slice decimal = {text, (size_t)snprintf(text, DECIMAL_TEXT_BYTES, "%.*Lf", FRACTION_DIGITS, value)};
    while (text[decimal.length - 1] == '0') decimal.length--;
    if (text[decimal.length - 1] == '.') decimal.length--;
    return slice_equals(decimal, SLICE("-0")) ? SLICE("0") : decimal;
}
