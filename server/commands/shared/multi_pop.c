#include "server/commands/shared/multi_pop.h"

#include "server/commands/shared/arguments.h"

bool call_multi_pop(call *call, size_t at, const char *first_end, const char *last_end, multi_pop *pop) {
    *pop = (multi_pop){.keys = call->args + at + 1, .count = 1};
    if (!call_at_least(call, call->args[at], 1, "numkeys should be greater than 0", &pop->key_count)) return false;
    at += 1 + pop->key_count;
    if (at < call->count && (slice_is(call->args[at], first_end) || slice_is(call->args[at], last_end))) {
        pop->is_from_last = slice_is(call->args[at++], last_end);
        if (at + 1 < call->count && slice_is(call->args[at], "count")) {
            if (!call_at_least(call, call->args[at + 1], 1, "count should be greater than 0", &pop->count))
                return false;
            at += 2;
        }
        if (at == call->count) return true;
    }
    call_syntax_error(call);
    return false;
}
