/* Unions, intersections and differences of sorted sets. A plain set counts as one whose scores are all 1. */
#include <math.h>
#include <stdlib.h>

#include "server/commands/data.h"
#include "server/commands/shared/sorted_result.h"

typedef enum operation { UNION, INTERSECTION, DIFFERENCE } operation;
typedef enum purpose { TO_REPLY, TO_STORE, TO_COUNT } purpose;
typedef enum aggregate { SUM, LEAST, GREATEST } aggregate;

typedef struct operand {
    const entry *set;
    double weight;
    size_t count, position; /* of its members, and among the keys */
} operand;

typedef struct combination {
    operation operation;
    purpose purpose;
    aggregate aggregate;
    bool ignores_scores; /* AGGREGATE COUNT: a sum in which every score is 1 */
    bool with_scores;
    int64_t limit; /* 0 for none */
    operand *sources;
    size_t source_count;
} combination;

/* Reading the arguments. These functions return an error, or NULL, and never reply, because `growth_bytes` calls them
 * too. */

static const char syntax_error[] = "ERR syntax error";

static const char *read_weights(combination *wanted, const slice *words) {
    for (size_t i = 0; i < wanted->source_count; i++)
        if (!parse_double(words[i], &wanted->sources[i].weight)) return "ERR weight value is not a float";
    return NULL;
}

static const char *read_aggregate(combination *wanted, slice word) {
    wanted->aggregate = slice_is(word, "min") ? LEAST : slice_is(word, "max") ? GREATEST : SUM;
    wanted->ignores_scores = slice_is(word, "count");
    return wanted->aggregate != SUM || wanted->ignores_scores || slice_is(word, "sum") ? NULL : syntax_error;
}

static const char *read_options(combination *wanted, const slice *word, const slice *end) {
    bool has_arithmetic = wanted->operation != DIFFERENCE && wanted->purpose != TO_COUNT;
    const char *error = NULL;
    for (; word < end && !error; word++) {
        size_t left = (size_t)(end - word) - 1;
        if (has_arithmetic && left >= wanted->source_count && slice_is(*word, "weights")) {
            error = read_weights(wanted, word + 1);
            word += wanted->source_count;
        } else if (has_arithmetic && left && slice_is(*word, "aggregate")) {
            error = read_aggregate(wanted, *++word);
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

static operand operand_of(const entry *set, size_t position) {
    return (operand){set, 1, collection_count(set), position};
}

static void allocate_sources(combination *wanted, size_t count) {
    wanted->source_count = count;
    wanted->sources = memory_allocate(NULL, count * sizeof(operand));
}

static void free_sources(combination *wanted) {
    memory_free(NULL, wanted->sources, wanted->source_count * sizeof(operand));
}

/* Computing. */

static int compare_sizes(const void *left, const void *right) {
    const operand *a = left, *b = right;
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Sorts the sources by size, as Redis does. The order matters, because it affects how a sum of scores is rounded. */
static void put_smallest_first(combination *wanted) {
    qsort(wanted->sources, wanted->source_count, sizeof(operand), compare_sizes);
}

static double zero_if_nan(double score) { return isnan(score) ? 0 : score; }

static double weighted(const combination *wanted, const operand *source, const member *member) {
    return source->weight * (source->set->type == TYPE_SET || wanted->ignores_scores ? 1 : member->score);
}

static double aggregated(aggregate aggregate, double so_far, double score) {
    if (aggregate == SUM) return zero_if_nan(so_far + score);
    return (aggregate == LEAST ? score < so_far : score > so_far) ? score : so_far;
}

static void unite(combination *wanted, sorted_result *result) {
    put_smallest_first(wanted);
    for (const operand *from = wanted->sources; from < wanted->sources + wanted->source_count; from++) {
        walker walker;
        walker_start(&walker, from->set, 0, false);
        for (member each; walker_next(&walker, &each);) {
            size_t known = dictionary_count(&result->scores);
            double score = zero_if_nan(weighted(wanted, from, &each)),
                   *total = dictionary_add(&result->scores, each.name);
            *total = dictionary_count(&result->scores) > known ? score : aggregated(wanted->aggregate, *total, score);
        }
    }
}

/* Whether a member of the first source is in all the others too. If so, it sets the combined score. */
static bool is_in_all(const combination *wanted, const member *candidate, double *score) {
    *score = zero_if_nan(weighted(wanted, wanted->sources, candidate));
    for (size_t i = 1; i < wanted->source_count; i++) {
        member found;
        if (!collection_find(wanted->sources[i].set, candidate->name, &found)) return false;
        *score = aggregated(wanted->aggregate, *score, weighted(wanted, &wanted->sources[i], &found));
    }
    return true;
}

/* Returns the number of members. With no `result` it only counts them. */
static int64_t intersect(combination *wanted, sorted_result *result) {
    put_smallest_first(wanted);
    int64_t count = 0;
    walker walker;
    walker_start(&walker, wanted->sources[0].set, 0, false);
    for (member each; walker_next(&walker, &each);) {
        double score;
        if (!is_in_all(wanted, &each, &score)) continue;
        if (result) sorted_result_put(result, each.name, score);
        if (++count == wanted->limit) break;
    }
    return count;
}

static void take_out(sorted_result *result, const entry *set) {
    walker walker;
    walker_start(&walker, set, 0, false);
    for (member each; dictionary_count(&result->scores) && walker_next(&walker, &each);) {
        double *score = dictionary_find(&result->scores, each.name);
        if (score) dictionary_remove(&result->scores, score);
    }
}

/* Sources smaller than the first are iterated and larger ones are searched, so each costs the lesser of the two sizes.
 */
static void subtract(combination *wanted, sorted_result *result) {
    const operand *first = wanted->sources, *end = first + wanted->source_count, *large = first + 1;
    qsort(wanted->sources + 1, wanted->source_count - 1, sizeof(operand), compare_sizes);
    while (large < end && large->count < first->count) large++;

    walker walker;
    walker_start(&walker, first->set, 0, false);
    for (member each; walker_next(&walker, &each);) {
        const operand *other = large;
        while (other < end && !collection_find(other->set, each.name, NULL)) other++;
        if (other == end) sorted_result_put(result, each.name, weighted(wanted, first, &each));
    }
    for (const operand *small = first + 1; small < large; small++) take_out(result, small->set);
}

static sorted_result compute(const call *call, combination *wanted) {
    sorted_result result = sorted_result_make(call);
    switch (wanted->operation) {
    case UNION: unite(wanted, &result); break;
    case INTERSECTION: intersect(wanted, &result); break;
    case DIFFERENCE: subtract(wanted, &result); break;
    }
    return result;
}

/* The commands. */

static bool read_combination(call *call, combination *wanted) {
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
    allocate_sources(wanted, (size_t)count);
    for (size_t i = 0; i < wanted->source_count; i++) {
        const entry *set = call_read_any(call, keys[i]).entry;
        if (!is_combinable(set)) {
            call_type_error(call);
            return false;
        }
        wanted->sources[i] = operand_of(set, i);
    }
    const char *error = read_options(wanted, keys + count, end);
    if (error) reply_error(call->reply, "%s", error);
    return !error;
}

static void deliver(call *call, combination *wanted) {
    if (wanted->purpose == TO_COUNT) {
        reply_integer(call->reply, intersect(wanted, NULL));
        return;
    }
    sorted_result result = compute(call, wanted);
    if (wanted->purpose == TO_STORE)
        sorted_result_store(&result, call, call->args[1]);
    else
        sorted_result_reply(&result, call, wanted->with_scores ? layout_with_scores(call->reply) : WITHOUT_SCORES);
}

static void combine(call *call, operation operation, purpose purpose) {
    combination wanted = {operation, purpose};
    if (read_combination(call, &wanted)) deliver(call, &wanted);
    free_sources(&wanted);
}

/* Computes the result to learn its size. An estimate from the sources' sizes would often be so high that keys would be
 * evicted, or the command refused, needlessly. */
static size_t growth_bytes(const call *call, operation operation) {
    const slice *keys = call->args + 3, *end = call->args + call->count;
    int64_t count;
    if (!parse_integer(keys[-1], &count) || count < 1 || count > end - keys) return 0;
    combination wanted = {operation, TO_STORE};
    allocate_sources(&wanted, (size_t)count);
    size_t found = 0, bytes = 0;
    for (const entry *set; found < wanted.source_count && is_combinable(set = call_inspect(call, keys[found])); found++)
        wanted.sources[found] = operand_of(set, found);
    if (found == wanted.source_count && !read_options(&wanted, keys + count, end)) {
        sorted_result result = compute(call, &wanted);
        bytes = sorted_result_growth_bytes(&result, call->args[1]);
    }
    free_sources(&wanted);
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
