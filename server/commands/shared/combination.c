#include "server/commands/shared/combination.h"

#include <math.h>
#include <stdlib.h>

void combination_add(combination *combination, const entry *set) {
    operand added = {set, 1, collection_count(set), operand_count(combination)};
    *BUFFER_PUSH(&combination->operands, operand) = added;
}

static int compare_sizes(const void *left, const void *right) {
    const operand *a = left, *b = right;
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Sorts the operands by size, as Redis does. The order matters, because it affects how a sum of scores is rounded. */
static void put_smallest_first(combination *combination) {
    size_t count = operand_count(combination), sorted = 1;
    while (sorted < count && operand_at(combination, sorted - 1)->count <= operand_at(combination, sorted)->count)
        sorted++;
    if (sorted < count) qsort(operand_at(combination, 0), count, sizeof(operand), compare_sizes);
}

/* The context of the visitors below, for one operand. */
typedef struct pass {
    const combination *combination;
    double weight;
} pass;

static pass pass_over(const combination *combination, size_t index) {
    return (pass){combination, operand_at(combination, index)->weight};
}

static double zero_if_nan(double score) { return isnan(score) ? 0 : score; }

static double weighted(const pass *pass, double score) {
    return pass->weight * (pass->combination->ignores_scores ? 1 : score);
}

static double aggregated(aggregate aggregate, double so_far, double score) {
    if (aggregate == SUM) return zero_if_nan(so_far + score);
    return (aggregate == LEAST ? score < so_far : score > so_far) ? score : so_far;
}

/* A member is marked once it has a score. */
static void add_to_union(void *context, listed_member *member, double score) {
    const pass *pass = context;
    score = zero_if_nan(weighted(pass, score));
    member->score = member->is_marked ? aggregated(pass->combination->aggregate, member->score, score) : score;
    member->is_marked = true;
}

static void unite(combination *combination, member_list *result) {
    put_smallest_first(combination);
    for (size_t i = 0; i < operand_count(combination); i++) {
        pass pass = pass_over(combination, i);
        const entry *set = operand_at(combination, i)->set;
        if (member_list_count(result)) {
            member_list_merge(result, set, add_to_union, &pass);
            continue;
        }
        member_list_read_all(result, set);
        for (size_t at = 0, count = member_list_count(result); at < count; at++)
            add_to_union(&pass, member_list_at(result, at), member_list_at(result, at)->score);
    }
}

static void add_to_intersection(void *context, listed_member *member, double score) {
    const pass *pass = context;
    member->score = aggregated(pass->combination->aggregate, member->score, weighted(pass, score));
    member->is_marked = true;
}

/* Of the next `count` members of the first operand, puts those into the empty result that all the others have too. */
static void intersect(const combination *combination, walker *first, size_t count, member_list *result) {
    member_list_read(result, first, count);
    pass pass = pass_over(combination, 0);
    for (size_t at = 0; (pass.weight != 1 || combination->ignores_scores) && at < member_list_count(result); at++)
        member_list_at(result, at)->score = zero_if_nan(weighted(&pass, member_list_at(result, at)->score));
    for (size_t i = 1; i < operand_count(combination) && member_list_count(result); i++) {
        pass = pass_over(combination, i);
        member_list_match(result, operand_at(combination, i)->set, add_to_intersection, &pass);
        member_list_keep(result, true);
    }
}

static void walk_smallest(combination *combination, walker *walker) {
    put_smallest_first(combination);
    walker_start(walker, operand_at(combination, 0)->set, 0, false);
}

static void mark_removed(void *removed_count, listed_member *member, double score) {
    (void)score;
    *(size_t *)removed_count += !member->is_marked;
    member->is_marked = true;
}

/* Members are only marked until half have gone, so that many small operands do not each cost a pass over the result. */
static void subtract(const combination *combination, member_list *result) {
    const entry *first = operand_at(combination, 0)->set;
    for (size_t i = 1; i < operand_count(combination); i++)
        if (operand_at(combination, i)->set == first) return;
    member_list_read_all(result, first);
    size_t removed_count = 0;
    for (size_t i = 1; i < operand_count(combination); i++) {
        member_list_match(result, operand_at(combination, i)->set, mark_removed, &removed_count);
        if (2 * removed_count <= member_list_count(result)) continue;
        member_list_keep(result, false);
        removed_count = 0;
    }
    if (removed_count) member_list_keep(result, false);
}

member_list combination_compute(combination *combination, const call *call) {
    member_list result = result_make(call);
    if (combination->operation == UNION) {
        unite(combination, &result);
    } else if (combination->operation == DIFFERENCE) {
        subtract(combination, &result);
    } else {
        walker first;
        walk_smallest(combination, &first);
        intersect(combination, &first, SIZE_MAX, &result);
    }
    return result;
}

/* With a limit, the smallest operand is taken in parts. Each is as long as the matches so far suggest will reach the
 * limit, but adds at least a quarter to what has been read, so there are few parts. */
size_t combination_count(combination *combination, const call *call, size_t limit) {
    walker first;
    walk_smallest(combination, &first);
    size_t count = 0, total = first.left;
    limit = limit ? MIN(limit, total) : total;
    while (first.left && count < limit) {
        size_t read = total - first.left;
        size_t part = read ? MAX((limit - count) * (read / (count + 1) + 1), read / 4) : limit + limit / 2;
        member_list found = result_make(call);
        intersect(combination, &first, part, &found);
        count += member_list_count(&found);
        member_list_free(&found);
    }
    return MIN(count, limit);
}
