/* The commands for intersections, unions and differences of sets. */
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/combination.h"

/* Adds the `count` keys from the argument at `position` on. */
static bool find_operands(call *call, combination *wanted, size_t position, size_t count) {
    for (size_t i = 0; i < count; i++) {
        key_ref key;
        if (!call_find_to_read(call, call->args[position + i], TYPE_SET, &key)) return false;
        combination_add(wanted, key.entry);
    }
    return true;
}

static void reply_result(call *call, set_operation operation) {
    combination wanted = combination_make(call, operation);
    if (find_operands(call, &wanted, 1, call->count - 1)) {
        member_list result = combination_compute(&wanted, call);
        reply_set(call->reply, member_list_count(&result));
        result_reply(&result, call->reply, WITHOUT_SCORES);
    }
    combination_free(&wanted);
}

static void store_result(call *call, set_operation operation) {
    combination wanted = combination_make(call, operation);
    if (find_operands(call, &wanted, 2, call->count - 2)) {
        member_list result = combination_compute(&wanted, call);
        result_store(&result, call, call->args[1], TYPE_SET);
    }
    combination_free(&wanted);
}

/* Computes the result to learn its size. An estimate from the operands' sizes would be cheaper, but often so high that
 * keys would be evicted needlessly. */
static size_t result_bytes(const call *call, set_operation operation) {
    combination wanted = combination_make(call, operation);
    size_t at = 2, bytes = 0;
    for (; at < call->count; at++) {
        const entry *set = call_inspect(call, call->args[at]);
        if (set && set->type != TYPE_SET) break;
        combination_add(&wanted, set);
    }
    if (at == call->count) {
        member_list result = combination_compute(&wanted, call);
        bytes = result_growth_bytes(&result, call->args[1], TYPE_SET);
    }
    combination_free(&wanted);
    return bytes;
}

static void sinter(call *call) { reply_result(call, INTERSECTION); }

static void sunion(call *call) { reply_result(call, UNION); }

static void sdiff(call *call) { reply_result(call, DIFFERENCE); }

static void sinterstore(call *call) { store_result(call, INTERSECTION); }

static void sunionstore(call *call) { store_result(call, UNION); }

static void sdiffstore(call *call) { store_result(call, DIFFERENCE); }

static size_t intersection_bytes(const call *call) { return result_bytes(call, INTERSECTION); }

static size_t union_bytes(const call *call) { return result_bytes(call, UNION); }

static size_t difference_bytes(const call *call) { return result_bytes(call, DIFFERENCE); }

static bool read_limit(call *call, size_t at, size_t *limit) {
    for (; at + 1 < call->count && slice_is(call->args[at], "limit"); at += 2)
        if (!call_at_least(call, call->args[at + 1], 0, "LIMIT can't be negative", limit)) return false;
    if (at < call->count) call_syntax_error(call);
    return at == call->count;
}

static void sintercard(call *call) {
    size_t count, limit = 0;
    if (!call_at_least(call, call->args[1], 1, "numkeys should be greater than 0", &count)) return;
    combination wanted = combination_make(call, INTERSECTION);
    if (count > call->count - 2)
        reply_error(call->reply, "ERR Number of keys can't be greater than number of args");
    else if (read_limit(call, 2 + count, &limit) && find_operands(call, &wanted, 2, count))
        reply_integer(call->reply, (int64_t)combination_count(&wanted, call, limit));
    combination_free(&wanted);
}

static const command rows[] = {
    {"sinter", sinter, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that are in all of the sets."},
    {"sunion", sunion, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that are in any of the sets."},
    {"sdiff", sdiff, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that only the first of the sets has."},
    {"sintercard", sintercard, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Count the members that are in all of the sets."},
    {"sinterstore", sinterstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SINTERSTORE, .growth_bytes = intersection_bytes,
     .summary = "Store the result of SINTER."},
    {"sunionstore", sunionstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SUNIONSTORE, .growth_bytes = union_bytes,
     .summary = "Store the result of SUNION."},
    {"sdiffstore", sdiffstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SDIFFSTORE, .growth_bytes = difference_bytes,
     .summary = "Store the result of SDIFF."},
    {0},
};

const command_family set_algebra_commands = {GROUP_SET, rows};
