/* Parses and formats integers and floating-point numbers as Redis does. */
#include "common/number.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/digits.h"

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

/* Takes "-12.5" and the like. While the digits and their divisor are both exact, one division rounds as strtod does. */
static bool parse_short_decimal(slice text, double *value) {
    if (!text.length || text.length > 19) return false;
    bool negative = text.data[0] == '-', has_point = false;
    int64_t divisor = 1;
    uint64_t digits = 0;
    for (size_t i = negative; i < text.length; i++) {
        unsigned digit = (unsigned char)text.data[i] - (unsigned)'0';
        if (digit <= 9) {
            digits = digits * 10 + digit;
            if (has_point) divisor *= 10;
        } else if (text.data[i] == '.' && !has_point) {
            has_point = true;
        } else {
            return false;
        }
    }
    if (text.length == (size_t)negative + has_point || digits > UINT64_C(1) << 53) return false;
    double magnitude = has_point ? (double)digits / (double)divisor : (double)digits;
    *value = negative ? -magnitude : magnitude;
    return true;
}

bool parse_double(slice text, double *value) {
    if (parse_short_decimal(text, value)) return true;
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (!terminate_float(copy, text)) return false;
    *value = strtod(copy, &end);
    return end == copy + text.length && is_in_range(fpclassify(*value));
}

bool parse_double_leniently(slice text, double *value) {
    if (parse_short_decimal(text, value)) return true;
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (text.length >= sizeof copy) return false;
    *slice_copy(copy, text) = '\0';
    *value = strtod(copy, &end);
    return !*end && !isnan(*value);
}

bool parse_long_double(slice text, long double *value) {
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (!terminate_float(copy, text)) return false;
    *value = strtold(copy, &end);
    return end == copy + text.length && is_in_range(fpclassify(*value));
}

/* The count of bits gives the count of digits to within one: 1233 / 4096 is about the logarithm of 2. */
size_t count_digits(uint64_t value) {
    static const uint64_t powers[] = {0,
                                      10,
                                      100,
                                      1000,
                                      10000,
                                      100000,
                                      1000000,
                                      10000000,
                                      100000000,
                                      1000000000,
                                      10000000000,
                                      100000000000,
                                      1000000000000,
                                      10000000000000,
                                      100000000000000,
                                      1000000000000000,
                                      10000000000000000,
                                      100000000000000000,
                                      1000000000000000000,
                                      10000000000000000000U};
    size_t at_least = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 / 4096;
    return at_least + (value >= powers[at_least]);
}

slice format_unsigned(char *text, uint64_t value) {
    static const char pairs[] =
        "0001020304050607080910111213141516171819202122232425262728293031323334353637383940414243444546474849"
        "5051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
    size_t length = count_digits(value);
    for (char *end = text + length; value >= 100; value /= 100) memcpy(end -= 2, pairs + 2 * (value % 100), 2);
    if (value >= 10)
        memcpy(text, pairs + 2 * value, 2);
    else
        *text = (char)('0' + value);
    return (slice){text, length};
}

slice format_integer(char text[static INTEGER_TEXT_BYTES], int64_t value) {
    if (value >= 0) return format_unsigned(text, (uint64_t)value);
    *text = '-';
    return (slice){text, 1 + format_unsigned(text + 1, 0 - (uint64_t)value).length};
}

static char *put_zeros(char *end, int count) { return slice_copy(end, (slice){"0000000", (size_t)count}); }

static char *put_with_point(char *end, slice digits, int before_point) {
    end = slice_copy(end, slice_first(digits, (size_t)before_point));
    if ((size_t)before_point == digits.length) return end;
    *end++ = '.';
    return slice_copy(end, slice_after(digits, (size_t)before_point));
}

/* Redis chooses between plain and scientific notation by these limits, which are not those of "%g". */
static char *put_decimal(char *end, decimal number) {
    char text[INTEGER_TEXT_BYTES];
    slice digits = format_integer(text, (int64_t)number.digits);
    int before_point = (int)digits.length + number.exponent, magnitude = before_point - 1;
    if (number.exponent >= 0 && number.exponent < 8) return put_zeros(slice_copy(end, digits), number.exponent);
    if (number.exponent < 0 && (number.exponent > -7 || abs(magnitude) < 4)) {
        if (before_point > 0) return put_with_point(end, digits, before_point);
        return slice_copy(put_zeros(slice_copy(end, SLICE("0.")), -before_point), digits);
    }
    end = slice_copy(put_with_point(end, digits, 1), magnitude < 0 ? SLICE("e") : SLICE("e+"));
    return slice_copy(end, format_integer(text, magnitude));
}

slice format_double(char text[static DOUBLE_TEXT_BYTES], double value) {
    if (value != 0 && fabs(value) <= 0x1p62 && value == (double)(int64_t)value)
        return format_integer(text, (int64_t)value);
    char *end = text;
    if (signbit(value) && !isnan(value)) *end++ = '-';
    if (isfinite(value) && value != 0)
        end = put_decimal(end, decimal_of(fabs(value)));
    else
        end = slice_copy(end, value == 0 ? SLICE("0") : isnan(value) ? SLICE("nan") : SLICE("inf"));
    return (slice){text, (size_t)(end - text)};
}

slice format_decimal(char text[static DECIMAL_TEXT_BYTES], long double value) {
    slice decimal = {text, (size_t)snprintf(text, DECIMAL_TEXT_BYTES, "%.*Lf", FRACTION_DIGITS, value)};
    while (text[decimal.length - 1] == '0') decimal.length--;
    if (text[decimal.length - 1] == '.') decimal.length--;
    return slice_equals(decimal, SLICE("-0")) ? SLICE("0") : decimal;
}
