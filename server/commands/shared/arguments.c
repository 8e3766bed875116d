#include "server/commands/shared/arguments.h"

#include "common/number.h"

bool call_long_double(call *call, slice text, long double *value) {
    if (parse_long_double(text, value)) return true;
    reply_error(call->reply, "ERR value is not a valid float");
    return false;
}

bool call_at_least(call *call, slice text, int64_t least, const char *error_text, size_t *value) {
    int64_t number;
    if (!parse_integer(text, &number) || number < least) {
        reply_error(call->reply, "ERR %s", error_text);
        return false;
    }
    *value = (size_t)number;
    return true;
}

bool call_negatable(call *call, slice text, int64_t *value) {
    if (!call_integer(call, text, value)) return false;
    if (*value != INT64_MIN) return true;
    reply_error(call->reply, "ERR value is out of range, value must between %" PRId64 " and %" PRId64, -INT64_MAX,
                INT64_MAX);
    return false;
}

bool call_timeout_ms(call *call, slice text, int64_t *timeout_ms) {
    bool is_integer = parse_integer(text, timeout_ms);
    if (is_integer && *timeout_ms >= 0) return true;
    reply_error(call->reply, "ERR timeout is %s", is_integer ? "negative" : "not an integer or out of range");
    return false;
}

static bool read_deadline(call *call, slice text, time_form form, int64_t least, int64_t *deadline_ms) {
    const moment *now = call->store->now;
    int64_t number, unix_ms, start_ms = time_form_is_unix(form) ? 0 : moment_to_unix_ms(now, now->ms);
    if (!call_integer(call, text, &number)) return false;
    if (number < least || __builtin_mul_overflow(number, time_form_unit_ms(form), &unix_ms) ||
        __builtin_add_overflow(unix_ms, start_ms, &unix_ms)) {
        reply_error(call->reply, "ERR invalid expire time in '%s' command", call_name(call));
        return false;
    }
    *deadline_ms = moment_from_unix_ms(now, unix_ms);
    if (*deadline_ms <= now->ms) *deadline_ms = ALREADY_PAST;
    return true;
}

bool call_deadline(call *call, slice text, time_form form, int64_t *deadline_ms) {
    return read_deadline(call, text, form, INT64_MIN, deadline_ms);
}

bool call_positive_deadline(call *call, slice text, time_form form, int64_t *deadline_ms) {
    return read_deadline(call, text, form, 1, deadline_ms);
}

bool call_range(call *call, const slice *words, index_range *range) {
    return call_integer(call, words[0], &range->first) && call_integer(call, words[1], &range->last);
}
