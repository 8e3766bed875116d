/* Parses and formats integers and floating-point numbers as Redis does. */
#include "common/number.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/digits.h"

/* Room for every digit of the largest long double. */
enum { LONGEST_FLOAT_BYTES = 5 * 1024 };

/* So many digits always fit into 64 bits. */
enum { EXACT_DIGITS = 19 };

__extension__ typedef unsigned __int128 wide;

static const uint64_t powers_of_ten[] = {1,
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

bool parse_integer(slice text, int64_t *value) {
    bool negative = text.length > 1 && text.data[0] == '-';
    slice digits = negative ? slice_after(text, 1) : text;
    if (digits.length == 0 || digits.length > EXACT_DIGITS || (digits.data[0] == '0' && text.length > 1)) return false;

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

/* `whole`, and `part` over `divisor`. */
typedef struct fraction {
    uint64_t whole, part, divisor;
    bool is_negative;
} fraction;

static inline const char *take_digits(const char *at, const char *end, uint64_t *digits) {
    for (unsigned digit; at < end && (digit = (unsigned char)*at - (unsigned)'0') <= 9; at++)
        *digits = *digits * 10 + digit;
    return at;
}

/* Takes "-12.5" and the like, with up to 19 digits on each side of the point. */
static inline bool parse_fraction(slice text, fraction *parsed) {
    if (!text.length || text.length > 2 * (size_t)EXACT_DIGITS) return false;
    bool is_negative = text.data[0] == '-';
    uint64_t whole = 0, part = 0;
    const char *start = text.data + is_negative, *end = text.data + text.length;
    const char *point = take_digits(start, end, &whole);
    if (point < end && (*point != '.' || take_digits(point + 1, end, &part) != end)) return false;
    size_t before = (size_t)(point - start), after = point < end ? (size_t)(end - point - 1) : 0;
    if (!(before + after) || MAX(before, after) > EXACT_DIGITS) return false;
    *parsed = (fraction){whole, part, powers_of_ten[after], is_negative};
    return true;
}

static inline wide numerator_of(fraction parsed) { return (wide)parsed.whole * parsed.divisor + parsed.part; }

/* Its last bit notes any remainder. If two bits are to spare, converting it then rounds as the exact quotient would. */
static wide sticky_quotient(wide dividend, uint64_t divisor) {
    wide quotient = dividend / divisor;
    return quotient | (quotient * divisor != dividend);
}

static bool parse_short_decimal(slice text, double *value) {
    fraction parsed;
    if (!parse_fraction(text, &parsed) || numerator_of(parsed) > UINT64_MAX) return false;
    uint64_t digits = (uint64_t)numerator_of(parsed);
    if (digits <= UINT64_C(1) << DBL_MANT_DIG) { /* both are exact, so one division rounds as strtod does */
        *value = parsed.divisor > 1 ? (double)digits / (double)parsed.divisor : (double)digits;
    } else {
        int shift = 63 + __builtin_clzll(digits) - __builtin_clzll(parsed.divisor); /* for 63 bits or 64 */
        *value = ldexp((double)(uint64_t)sticky_quotient((wide)digits << shift, parsed.divisor), -shift);
    }
    if (parsed.is_negative) *value = -*value;
    return true;
}

/* The second way is for what INCRBYFLOAT stores, which often has 17 decimals. */
static bool parse_short_long_decimal(slice text, long double *value) {
    fraction parsed;
    if (LDBL_MANT_DIG < 64 || !parse_fraction(text, &parsed)) return false;
    if (numerator_of(parsed) <= UINT64_MAX)
        *value = (long double)(uint64_t)numerator_of(parsed) / (long double)parsed.divisor;
    else if (LDBL_MANT_DIG == 64 && parsed.whole >= 2)
        *value = (long double)parsed.whole +
                 (long double)(uint64_t)sticky_quotient((wide)parsed.part << 64, parsed.divisor) * 0x1p-64L;
    else
        return false;
    if (parsed.is_negative) *value = -*value;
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
    if (parse_short_long_decimal(text, value)) return true;
    char copy[LONGEST_FLOAT_BYTES], *end;
    if (!terminate_float(copy, text)) return false;
    *value = strtold(copy, &end);
    return end == copy + text.length && is_in_range(fpclassify(*value));
}

/* The count of bits gives the count of digits to within one: 1233 / 4096 is about the logarithm of 2. */
size_t count_digits(uint64_t value) {
    size_t at_least = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 / 4096;
    return at_least + ((value | 1) >= powers_of_ten[at_least]);
}

/* Splits the number into halves, quarters and digits, each time in all lanes of one word. The factors are the
 * reciprocals of 100 and 10. */
static inline void put_eight_digits(char *text, uint64_t value) {
    uint64_t halves = value / 10000 | value % 10000 << 32, hundreds = halves * 10486 >> 20 & 0x7f0000007f;
    uint64_t quarters = hundreds | (halves - 100 * hundreds) << 16, tens = quarters * 103 >> 10 & 0xf000f000f000f;
    uint64_t digits = htole64(tens | (quarters - 10 * tens) << 8 | 0x3030303030303030);
    memcpy(text, &digits, sizeof digits);
}

slice format_unsigned(char *text, uint64_t value) {
    static const char pairs[] =
        "0001020304050607080910111213141516171819202122232425262728293031323334353637383940414243444546474849"
        "5051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
    size_t length = count_digits(value);
    char *end = text + length;
    for (; value >= powers_of_ten[8]; value /= powers_of_ten[8]) put_eight_digits(end -= 8, value % powers_of_ten[8]);
    for (; value >= 100; value /= 100) memcpy(end -= 2, pairs + 2 * (value % 100), 2);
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

/* Writes the digits one place too far, and moves back those before the point. */
static char *put_with_point(char *end, uint64_t digits, size_t before_point) {
    size_t length = format_unsigned(end + 1, digits).length;
    for (size_t i = 0; i < before_point; i++) {
        end[i] = end[i + 1];
        end[i + 1] = '.';
    }
    return end + length + (before_point < length);
}

/* Redis chooses between plain and scientific notation by these limits, which are not those of "%g". */
static char *put_decimal(char *end, decimal number) {
    char text[INTEGER_TEXT_BYTES];
    int length = (int)count_digits(number.digits), before_point = length + number.exponent,
        magnitude = before_point - 1;
    if (number.exponent >= 0 && number.exponent < 8)
        return put_zeros(end + format_unsigned(end, number.digits).length, number.exponent);
    if (number.exponent < 0 && (number.exponent > -7 || abs(magnitude) < 4)) {
        if (before_point > 0) return put_with_point(end, number.digits, (size_t)before_point);
        end = put_zeros(slice_copy(end, SLICE("0.")), -before_point);
        return end + format_unsigned(end, number.digits).length;
    }
    end = slice_copy(put_with_point(end, number.digits, 1), magnitude < 0 ? SLICE("e") : SLICE("e+"));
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

/* As "%.17Lf". For most values the whole part and the fraction each fit into 64 bits, and a product rounds exactly. */
static size_t put_fixed_point(char text[static DECIMAL_TEXT_BYTES], long double value) {
    long double magnitude = fabsl(value);
    int64_t whole = magnitude < 0x1p62L ? (int64_t)magnitude : 0;
    long double scaled = (magnitude - (long double)whole) * 0x1p64L;
    uint64_t bits = scaled < 0x1p64L ? (uint64_t)scaled : 0;
    if ((long double)bits != scaled) return (size_t)snprintf(text, DECIMAL_TEXT_BYTES, "%.*Lf", FRACTION_DIGITS, value);

    wide product = (wide)bits * powers_of_ten[FRACTION_DIGITS];
    uint64_t decimals = (uint64_t)(product >> 64), rest = (uint64_t)product, half = UINT64_C(1) << 63;
    decimals += rest > half || (rest == half && decimals % 2);
    if (decimals == powers_of_ten[FRACTION_DIGITS]) whole++, decimals = 0;

    char *point = text;
    if (signbit(value)) *point++ = '-';
    point += format_unsigned(point, (uint64_t)whole).length;
    format_unsigned(point, powers_of_ten[FRACTION_DIGITS] + decimals); /* the leading 1 keeps the zeros */
    *point = '.';
    return (size_t)(point - text) + 1 + FRACTION_DIGITS;
}

slice format_decimal(char text[static DECIMAL_TEXT_BYTES], long double value) {
    slice decimal = {text, put_fixed_point(text, value)};
    while (text[decimal.length - 1] == '0') decimal.length--;
    if (text[decimal.length - 1] == '.') decimal.length--;
    return slice_equals(decimal, SLICE("-0")) ? SLICE("0") : decimal;
}
