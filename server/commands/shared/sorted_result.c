#include "server/commands/shared/sorted_result.h"

#include <stdlib.h>

typedef struct scored {
    double score;
    slice name;
} scored;

static int compare_scored(const void *left, const void *right) {
    const scored *a = left, *b = right;
    return a->score != b->score ? (a->score > b->score) - (a->score < b->score) : slice_compare(a->name, b->name);
}

static buffer in_order(const sorted_result *result) {
    buffer members = {0};
    dictionary_walk walk = {0};
    for (const double *score; (score = dictionary_next(&result->scores, &walk));)
        *BUFFER_PUSH(&members, scored) = (scored){*score, dictionary_name(&result->scores, score)};
    if (members.length) qsort(members.data, BUFFER_COUNT(&members, scored), sizeof(scored), compare_scored);
    return members;
}

void sorted_result_reply(sorted_result *result, call *call, score_layout layout) {
    buffer members = in_order(result);
    const scored *each = BUFFER_ITEMS(&members, scored);
    size_t count = BUFFER_COUNT(&members, scored);
    reply_scored_array(call->reply, layout, count);
    for (size_t i = 0; i < count; i++) reply_scored(call->reply, layout, each[i].name, each[i].score);
    buffer_free(&members);
    dictionary_clear(&result->scores);
}

/* Members are inserted in order, so that the leaves of the tree end up full. */
void sorted_result_store(sorted_result *result, call *call, slice key) {
    buffer members = in_order(result);
    const scored *each = BUFFER_ITEMS(&members, scored);
    size_t count = BUFFER_COUNT(&members, scored);
    key_ref target = call_replace(call, key, TYPE_SORTED_SET, count);
    for (size_t i = 0; i < count; i++) put_score(&target, each[i].name, each[i].score);
    buffer_free(&members);
    dictionary_clear(&result->scores);
}

size_t sorted_result_growth_bytes(sorted_result *result, slice key) {
    size_t bytes = dictionary_count(&result->scores) ? memory_footprint(key.length + SORTED_SET_BYTES) : 0;
    dictionary_walk walk = {0};
    for (const double *score; (score = dictionary_next(&result->scores, &walk));)
        bytes += collection_scored_bytes(dictionary_name(&result->scores, score), *score);
    dictionary_clear(&result->scores);
    return bytes;
}
