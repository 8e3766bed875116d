/* Parses and formats the value of each kind of option. */
#include "server/config/value.h"

#include <ctype.h>

#include "common/invariant.h"
#include "common/number.h"
#include "server/config/suggestion.h"

static bool fail(buffer *problem, const char *reason) {
    buffer_print(problem, "%s", reason);
    return false;
}

bool parse_size(slice text, int64_t *bytes) {
    static const struct unit {
        const char *name;
        int64_t bytes;
    } units[] = {{"", 1},           {"b", 1},    {"k", 1000}, {"m", 1000000},
                 {"g", 1000000000}, {"kb", KIB}, {"mb", MIB}, {"gb", GIB}};
    while (text.length > 1 && text.data[0] == '0' && isdigit((unsigned char)text.data[1])) text = slice_after(text, 1);
    size_t digits = 0;
    while (digits < text.length && isdigit((unsigned char)text.data[digits])) digits++;
    int64_t count;
    if (!parse_integer(slice_first(text, digits), &count)) return false;
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++)
        if (slice_is(slice_after(text, digits), unit->name)) return !__builtin_mul_overflow(count, unit->bytes, bytes);
    return false;
}

static bool set_boolean(bool *value, slice text, buffer *problem) {
    if (!slice_is(text, "yes") && !slice_is(text, "no")) return fail(problem, "argument must be 'yes' or 'no'");
    *value = slice_is(text, "yes");
    return true;
}

static bool set_number(const option *row, int64_t *value, slice text, buffer *problem) {
    int64_t number, most = row->most ? row->most : INT64_MAX;
    if (row->kind != OPTION_INTEGER) {
        if (!parse_size(text, &number)) return fail(problem, "argument must be a memory value");
    } else if (!parse_integer(text, &number)) {
        return fail(problem, "argument couldn't be parsed into an integer");
    }
    if (row->flags & OPTION_IS_CLAMPED && number >= 0) number = MIN(MAX(number, row->least), most);
    if (number < row->least || number > most) {
        buffer_print(problem, "argument must be between %" PRId64 " and %" PRId64 " inclusive", row->least, most);
        return false;
    }
    *value = number;
    return true;
}

static bool set_share(const option *row, memory_share *value, slice text, buffer *problem) {
    int64_t percent = 0, least = row->flags & OPTION_TAKES_ZERO_PERCENT ? 0 : 1;
    if (!text.length || text.data[text.length - 1] != '%') {
        if (!set_number(row, &value->bytes, text, problem)) return false;
    } else if (!parse_integer(slice_first(text, text.length - 1), &percent) || percent < least || percent > 100) {
        buffer_print(problem, "a percentage must be a whole number from %" PRId64 " to 100", least);
        return false;
    } else {
        value->bytes = 0;
    }
    value->percent = percent;
    memory_share_measure(value, value->whole_bytes);
    return true;
}

static bool set_choice(const option *row, int *value, slice text, buffer *problem) {
    for (int i = 0; row->choices[i]; i++) {
        if (!slice_is(text, row->choices[i])) continue;
        *value = i;
        return true;
    }
    suggestion suggestion = {text};
    buffer_print(problem, "argument(s) must be one of the following: ");
    for (int i = 0; row->choices[i]; i++) {
        buffer_print(problem, "%s%s", i ? ", " : "", row->choices[i]);
        suggestion_consider(&suggestion, row->choices[i]);
    }
    suggestion_print(&suggestion, problem);
    return false;
}

static bool set_text(const option *row, buffer *value, slice text, buffer *problem) {
    /* A password may hold any byte, but a path or an address would be cut short. */
    if (!(row->flags & OPTION_SECRET) && text.length && memchr(text.data, '\0', text.length))
        return fail(problem, "argument must not contain a NUL byte");
    buffer_clear(value);
    buffer_append(value, text);
    buffer_text(value);
    return true;
}

static bool set_custom(const option *row, void *value, slice text, buffer *problem) {
    const char *reason = row->parse(value, text);
    return !reason || fail(problem, reason);
}

bool value_parse(const option *row, void *value, slice text, buffer *problem) {
    if (text.length > VALUE_LIMIT_BYTES) {
        buffer_print(problem, "argument must be at most %d bytes long", VALUE_LIMIT_BYTES);
        return false;
    }
    switch (row->kind) {
    case OPTION_BOOLEAN: return set_boolean(value, text, problem);
    case OPTION_INTEGER:
    case OPTION_BYTES: return set_number(row, value, text, problem);
    case OPTION_SHARE: return set_share(row, value, text, problem);
    case OPTION_CHOICE: return set_choice(row, value, text, problem);
    case OPTION_TEXT: return set_text(row, value, text, problem);
    case OPTION_CUSTOM: return set_custom(row, value, text, problem);
    }
    UNREACHABLE();
}

void value_restore(const option *row, void *value, slice text) {
    buffer problem = {0};
    if (!value_parse(row, value, text, &problem)) invariant_broken(row->name, __FILE__, __LINE__);
}

static void format_share(const memory_share *share, buffer *text) {
    buffer_print(text, "%" PRId64 "%s", share->percent ? share->percent : share->bytes, share->percent ? "%" : "");
}

void value_format(const option *row, const void *value, buffer *text) {
    switch (row->kind) {
    case OPTION_BOOLEAN: buffer_print(text, *(const bool *)value ? "yes" : "no"); break;
    case OPTION_INTEGER:
    case OPTION_BYTES: buffer_print(text, "%" PRId64, *(const int64_t *)value); break;
    case OPTION_SHARE: format_share(value, text); break;
    case OPTION_CHOICE: buffer_print(text, "%s", row->choices[*(const int *)value]); break;
    case OPTION_TEXT: buffer_append(text, buffer_slice(value)); break;
    case OPTION_CUSTOM: row->format(value, text); break;
    }
}
