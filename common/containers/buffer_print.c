/* Prints to a buffer as printf would.
 *
 * The C library takes about 50 ns for each conversion, and INFO or CLIENT LIST has hundreds. So strings, integers and
 * numbers with a few decimals are written here. From the first conversion of another kind on, vsnprintf takes over. */
#include "common/containers/buffer_print.h"

#include <math.h>
#include <stdio.h>

#include "common/invariant.h"
#include "common/number.h"

enum { DECIMALS_LIMIT = 6 };

static void print_by_library(buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char *end = buffer_reserve(buffer, 1);
    size_t room = buffer->capacity - buffer->length;
    int length = vsnprintf(end, room, format, arguments);
    INVARIANT(length >= 0);
    if ((size_t)length >= room)
        vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, again);
    buffer->length += (size_t)length;
    va_end(again);
}

static void append_padded(buffer *buffer, uint64_t value, size_t width) {
    for (size_t digits = count_digits(value); digits < width; digits++) buffer_append_byte(buffer, '0');
    buffer_append_unsigned(buffer, value);
}

void buffer_append_unsigned(buffer *buffer, uint64_t value) {
    char *end = buffer_reserve(buffer, INTEGER_TEXT_BYTES);
    buffer->length += format_unsigned(end, value).length;
}

void buffer_append_integer(buffer *buffer, int64_t value) {
    char *end = buffer_reserve(buffer, INTEGER_TEXT_BYTES);
    buffer->length += format_integer(end, value).length;
}

/* The product is rounded once already, so where it seems to lie half way between two integers, the true one may lie on
 * either side. Those, like negative and huge numbers, are left to the library. */
static void append_fixed(buffer *buffer, double value, int decimals) {
    static const uint32_t units[DECIMALS_LIMIT + 1] = {1, 10, 100, 1000, 10000, 100000, 1000000};
    double scaled = value * units[decimals];
    uint64_t whole = !signbit(value) && scaled < 0x1p52 ? (uint64_t)scaled : 0;
    double rest = scaled - (double)whole;
    if (signbit(value) || !(rest < 1) || rest == 0.5) {
        buffer_print(buffer, "%.*f", decimals, value);
        return;
    }
    whole += rest > 0.5;
    buffer_append_unsigned(buffer, whole / units[decimals]);
    buffer_append_byte(buffer, '.');
    append_padded(buffer, whole % units[decimals], (size_t)decimals);
}

static bool is_between(char digit, int low, int high) { return digit >= '0' + low && digit <= '0' + high; }

/* `at` follows a percent sign. Returns the conversion's length, or 0, having taken no argument, for another kind. */
static size_t convert(buffer *buffer, const char *at, va_list *arguments) {
    if (at[0] == 's') {
        buffer_append(buffer, slice_of(va_arg(*arguments, const char *)));
        return 1;
    }
    if (at[0] == 'l' && at[1] == 'd') {
        buffer_append_integer(buffer, va_arg(*arguments, long));
        return 2;
    }
    if ((at[0] == 'l' || at[0] == 'z') && at[1] == 'u') {
        buffer_append_unsigned(buffer, va_arg(*arguments, unsigned long));
        return 2;
    }
    if (at[0] == 'd') {
        buffer_append_integer(buffer, va_arg(*arguments, int));
        return 1;
    }
    if (at[0] == 'c' || at[0] == '%') {
        buffer_append_byte(buffer, (char)(at[0] == 'c' ? va_arg(*arguments, int) : '%'));
        return 1;
    }
    if (at[0] == '.' && at[1] == '*' && at[2] == 's') {
        int limit = va_arg(*arguments, int);
        const char *text = va_arg(*arguments, const char *);
        if (limit) buffer_append(buffer, (slice){text, limit < 0 ? strlen(text) : strnlen(text, (size_t)limit)});
        return 3;
    }
    if (at[0] == '.' && is_between(at[1], 1, DECIMALS_LIMIT) && at[2] == 'f') {
        append_fixed(buffer, va_arg(*arguments, double), at[1] - '0');
        return 3;
    }
    if (at[0] == '0' && is_between(at[1], 1, 9) && at[2] == 'l' && at[3] == 'u') {
        append_padded(buffer, va_arg(*arguments, unsigned long), (size_t)(at[1] - '0'));
        return 4;
    }
    return 0;
}

/* The pieces between conversions are a few bytes long, too short for strchr and memcpy to pay. */
static const char *append_up_to_conversion(buffer *buffer, const char *format) {
    enum { STEP_BYTES = 16 };
    for (size_t count = STEP_BYTES; count == STEP_BYTES; format += count) {
        char *end = buffer_reserve(buffer, STEP_BYTES);
        for (count = 0; count < STEP_BYTES && format[count] && format[count] != '%'; count++)
            end[count] = format[count];
        buffer->length += count;
    }
    return format;
}

static void print(buffer *buffer, const char *format, va_list *arguments) {
    while (*(format = append_up_to_conversion(buffer, format))) {
        size_t length = convert(buffer, format + 1, arguments);
        if (!length) {
            print_by_library(buffer, format, *arguments);
            return;
        }
        format += 1 + length;
    }
    buffer->data[buffer->length] = '\0';
}

void buffer_print(buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print(buffer, format, &arguments);
    va_end(arguments);
}

void buffer_print_list(buffer *buffer, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    print(buffer, format, &copy);
    va_end(copy);
}
