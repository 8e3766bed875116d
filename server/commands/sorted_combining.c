/* The commands for unions, intersections and differences of sorted sets. */
#include "server/commands/data.h"
#include "server/commands/shared/combination.h"

typedef enum purpose { TO_REPLY, TO_STORE, TO_COUNT } purpose;

typedef struct query {
    combination sets;
    purpose purpose;
    bool with_scores;
    int64_t limit; /* 0 for none */
} query;

/* Reading the arguments. These functions return an error, or NULL, and never reply, because `growth_bytes` calls them
 * too. */

static const char syntax_error[] = "ERR syntax error";

static const char *read_weights(combination *wanted, const slice *words) {
    for (size_t i = 0; i < operand_count(wanted); i++)
        if (!parse_double(words[i], &operand_at(wanted, i)->weight)) return "ERR weight value is not a float";
    return NULL;
}

static const char *read_aggregate(combination *wanted, slice word) {
    wanted->aggregate = slice_is(word, "min") ? LEAST : slice_is(word, "max") ? GREATEST : SUM;
    wanted->ignores_scores = slice_is(word, "count");
    return wanted->aggregate != SUM || wanted->ignores_scores || slice_is(word, "sum") ? NULL : syntax_error;
}

static const char *read_options(query *wanted, const slice *word, const slice *end) {
    bool has_arithmetic = wanted->sets.operation != DIFFERENCE && wanted->purpose != TO_COUNT;
    const char *error = NULL;
    for (; word < end && !error; word++) {
        size_t left = (size_t)(end - word) - 1;
        if (has_arithmetic && left >= operand_count(&wanted->sets) && slice_is(*word, "weights")) {
            error = read_weights(&wanted->sets, word + 1);
            word += operand_count(&wanted->sets);
        } else if (has_arithmetic && left && slice_is(*word, "aggregate")) {
            error = read_aggregate(&wanted->sets, *++word);
        } else if (wanted->purpose == TO_REPLY && slice_is(*word, "withscores")) {
            wanted->with_scores = true;
        } else if (wanted->purpose == TO_COUNT && left && slice_is(*word, "limit")) {
            if (!parse_integer(*++word, &wanted->limit) || wanted->limit < 0) error = "ERR LIMIT can't be negative";
        } else {
            error = syntax_error;
        }
    }
    return error;
}

static bool is_combinable(const entry *set) { return !set || set->type == TYPE_SORTED_SET || set->type == TYPE_SET; }

/* The commands. */

static bool read_query(call *call, query *wanted) {
    const slice *keys = call->args + (wanted->purpose == TO_STORE ? 3 : 2), *end = call->args + call->count;
    int64_t count;
    if (!call_integer(call, keys[-1], &count)) return false;
    if (count < 1) {
        reply_error(call->reply, "ERR at least 1 input key is needed for '%s' command", call_name(call));
        return false;
    }
    if (count > end - keys) {
        call_syntax_error(call);
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        const entry *set = call_read_any(call, keys[i]).entry;
        if (!is_combinable(set)) {
            call_type_error(call);
            return false;
        }
        combination_add(&wanted->sets, set);
    }
    const char *error = read_options(wanted, keys + count, end);
    if (error) reply_error(call->reply, "%s", error);
    return !error;
}

static void deliver(call *call, query *wanted) {
    if (wanted->purpose == TO_COUNT) {
        reply_integer(call->reply, (int64_t)combination_count(&wanted->sets, call, (size_t)wanted->limit));
        return;
    }
    member_list result = combination_compute(&wanted->sets, call);
    member_list_sort_by_score(&result);
    if (wanted->purpose == TO_STORE) {
        result_store(&result, call, call->args[1], TYPE_SORTED_SET);
        return;
    }
    score_layout layout = wanted->with_scores ? layout_with_scores(call->reply) : WITHOUT_SCORES;
    reply_scored_array(call->reply, layout, member_list_count(&result));
    result_reply(&result, call->reply, layout);
}

static void combine(call *call, set_operation operation, purpose purpose) {
    query wanted = {combination_make(call, operation), purpose};
    if (read_query(call, &wanted)) deliver(call, &wanted);
    combination_free(&wanted.sets);
}

/* Computes the result to learn its size. An estimate from the sources' sizes would often be so high that keys would be
 * evicted, or the command refused, needlessly. */
static size_t growth_bytes(const call *call, set_operation operation) {
    const slice *keys = call->args + 3, *end = call->args + call->count;
    int64_t count;
    if (!parse_integer(keys[-1], &count) || count < 1 || count > end - keys) return 0;
    query wanted = {combination_make(call, operation), TO_STORE};
    size_t bytes = 0;
    const slice *key = keys;
    for (const entry *set; key < keys + count && is_combinable(set = call_inspect(call, *key)); key++)
        combination_add(&wanted.sets, set);
    if (key == keys + count && !read_options(&wanted, key, end)) {
        member_list result = combination_compute(&wanted.sets, call);
        bytes = result_growth_bytes(&result, call->args[1], TYPE_SORTED_SET);
    }
    combination_free(&wanted.sets);
    return bytes;
}

static void zunion(call *call) { combine(call, UNION, TO_REPLY); }

static void zinter(call *call) { combine(call, INTERSECTION, TO_REPLY); }

static void zdiff(call *call) { combine(call, DIFFERENCE, TO_REPLY); }

static void zintercard(call *call) { combine(call, INTERSECTION, TO_COUNT); }

static void zunionstore(call *call) { combine(call, UNION, TO_STORE); }

static void zinterstore(call *call) { combine(call, INTERSECTION, TO_STORE); }

static void zdiffstore(call *call) { combine(call, DIFFERENCE, TO_STORE); }

static size_t union_growth_bytes(const call *call) { return growth_bytes(call, UNION); }

static size_t intersection_growth_bytes(const call *call) { return growth_bytes(call, INTERSECTION); }

static size_t difference_growth_bytes(const call *call) { return growth_bytes(call, DIFFERENCE); }

/* clang-format off */
#define TARGET_AND_SOURCES {1, 1, 1, .counted_at = 2}
/* clang-format on */

static const command rows[] = {
    {"zunion", zunion, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Get the members that are in any of several sorted sets."},
    {"zinter", zinter, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Get the members that are in all of several sorted sets."},
    {"zdiff", zdiff, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Get the members that are only in the first of several sorted sets."},
    {"zintercard", zintercard, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Count the members that are in all of several sorted sets."},
    {"zunionstore", zunionstore, .arity = -4, .keys = TARGET_AND_SOURCES, .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_ZUNIONSTORE, .growth_bytes = union_growth_bytes,
     .summary = "Store the union of sorted sets."},
    {"zinterstore", zinterstore, .arity = -4, .keys = TARGET_AND_SOURCES, .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_ZINTERSTORE, .growth_bytes = intersection_growth_bytes,
     .summary = "Store the intersection of sorted sets."},
    {"zdiffstore", zdiffstore, .arity = -4, .keys = TARGET_AND_SOURCES, .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_ZDIFFSTORE, .growth_bytes = difference_growth_bytes,
     .summary = "Store the difference of sorted sets."},
    {0},
};

const command_family sorted_combining_commands = {GROUP_SORTED_SET, rows};
