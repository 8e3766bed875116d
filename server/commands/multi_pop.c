#include "server/commands/multi_pop.h"

static bool read_positive(call *call, slice text, const char *name, size_t *value) {
    int64_t number;
    if (!parse_integer(text, &number) || number < 1) {
        reply_error(call->reply, "ERR %s should be greater than 0", name);
        return false;
    }
    *value = (size_t)number;
    return true;
}

bool call_multi_pop(call *call, size_t at, const char *first_end, const char *last_end, multi_pop *pop) {
    *pop = (multi_pop){.keys = call->args + at + 1, .count = 1};
    if (!read_positive(call, call->args[at], "numkeys", &pop->key_count)) return false;
    at += 1 + pop->key_count;
    if (at < call->count && (slice_is(call->args[at], first_end) || slice_is(call->args[at], last_end))) {
        pop->is_from_last = slice_is(call->args[at++], last_end);
        if (at + 1 < call->count && slice_is(call->args[at], "count")) {
            if (!read_positive(call, call->args[at + 1], "count", &pop->count)) return false;
            at += 2;
        }
        if (at == call->count) return true;
    }
    call_syntax_error(call);
    return false;
}
