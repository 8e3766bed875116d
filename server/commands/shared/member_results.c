#include "server/commands/shared/member_results.h"

#include "server/commands/shared/names.h"
#include "server/store/types/builder.h"

void result_reply(member_list *result, reply *reply, score_layout layout) {
    for (size_t i = 0, count = member_list_count(result); i < count; i++) {
        const listed_member *each = member_list_at(result, i);
        char digits[INTEGER_TEXT_BYTES];
        reply_scored(reply, layout, listed_name(each, digits), each->score);
    }
    member_list_free(result);
}

static void store_at(member_list *result, call *call, key_ref *target, value_type type) {
    size_t count = member_list_count(result);
    if (count)
        store_put_members(target, type, result);
    else if (target->entry)
        store_delete(target, DELETED_BY_COMMAND);
    reply_integer(call->reply, (int64_t)count);
    member_list_free(result);
}

void result_store(member_list *result, call *call, slice key, value_type type) {
    key_ref target = call_find_any(call, key);
    store_at(result, call, &target, type);
}

void result_create(member_list *result, call *call, key_ref *key, value_type type) {
    member_list_remove_repeats(result);
    if (type == TYPE_SORTED_SET) member_list_sort_by_score(result);
    store_at(result, call, key, type);
}

size_t result_growth_bytes(member_list *result, slice key, value_type type) {
    size_t count = member_list_count(result);
    size_t bytes = count ? memory_footprint(key.length + (type == TYPE_SET ? 0 : SORTED_SET_BYTES)) : 0;
    for (size_t i = 0; i < count; i++) {
        const listed_member *each = member_list_at(result, i);
        char digits[INTEGER_TEXT_BYTES];
        slice name = listed_name(each, digits);
        bytes += type == TYPE_SET ? name_stored_bytes(name) : collection_scored_bytes(name, each->score);
    }
    member_list_free(result);
    return bytes;
}

void reply_for_each_name(call *call, value_type type, void (*reply_score)(reply *reply, double score)) {
    key_ref key;
    if (!call_find(call, call->args[1], type, &key)) return;
    reply_array(call->reply, call->count - 2);
    double scores[RUN_LIMIT];
    for (size_t first = 2; first < call->count; first += RUN_LIMIT) {
        size_t count = MIN(RUN_LIMIT, call->count - first);
        collection_find_scores(key.entry, call->store->host.data_secret, call->args + first, count, scores);
        for (size_t i = 0; i < count; i++) reply_score(call->reply, scores[i]);
    }
}
