#include "server/commands/sorted_pops.h"
#include "server/commands/shared/arguments.h"

#include "server/commands/data.h"
#include "server/commands/shared/multi_pop.h"
#include "server/commands/shared/sorted_ranks.h"

static index_span span_at_end(const key_ref *key, bool is_highest, size_t count) {
    size_t total = collection_count(key->entry);
    count = MIN(count, total);
    return (index_span){is_highest ? total - count : 0, count};
}

static void remove_popped(call *call, key_ref *key, bool is_highest, index_span span) {
    call_label(call, is_highest ? EVENT_ZPOPMAX : EVENT_ZPOPMIN);
    store_remove_ranks(key, span.first, span.count);
}

static void pop(call *call, key_ref *key, bool is_highest, size_t count, score_layout layout) {
    index_span span = span_at_end(key, is_highest, count);
    reply_ranks(call->reply, layout, key->entry, span, is_highest);
    remove_popped(call, key, is_highest, span);
}

void sorted_pop_one(call *call, key_ref *key, bool is_highest) {
    index_span span = span_at_end(key, is_highest, 1);
    walker walker;
    member popped;
    walk_ranks(&walker, key->entry, span, false);
    walker_next(&walker, &popped);
    reply_array(call->reply, 3);
    reply_bulk(call->reply, key->key);
    reply_scored(call->reply, SCORES_INLINE, popped.name, popped.score);
    remove_popped(call, key, is_highest, span);
}

void sorted_pop_many(call *call, key_ref *key, bool is_highest, size_t count) {
    reply_array(call->reply, 2);
    reply_bulk(call->reply, key->key);
    pop(call, key, is_highest, count, SCORES_IN_PAIRS);
}

static void zpop(call *call, bool is_highest) {
    key_ref key;
    size_t count = 1;
    bool has_count = call->count == 3;
    if (call->count > 3)
        call_syntax_error(call);
    else if ((!has_count || call_count(call, call->args[2], &count)) &&
             call_find(call, call->args[1], TYPE_SORTED_SET, &key))
        pop(call, &key, is_highest, count, has_count ? layout_with_scores(call->reply) : SCORES_INLINE);
}

static void zpopmin(call *call) { zpop(call, false); }

static void zpopmax(call *call) { zpop(call, true); }

static void zmpop(call *call) {
    multi_pop wanted;
    key_ref key;
    if (!call_multi_pop(call, 1, "min", "max", &wanted) ||
        !call_find_first(call, wanted.keys, wanted.key_count, TYPE_SORTED_SET, &key))
        return;
    if (key.entry)
        sorted_pop_many(call, &key, wanted.is_from_last, wanted.count);
    else
        reply_null_array(call->reply);
}

static const command rows[] = {
    {"zpopmin", zpopmin, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Remove and get the members with the lowest scores."},
    {"zpopmax", zpopmax, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES | FAST,
     .summary = "Remove and get the members with the highest scores."},
    {"zmpop", zmpop, .arity = -4, .keys = KEYS_COUNTED_AT(1), .key_use = {KEY_POPPED}, .flags = WRITES,
     .summary = "Pop members from the first of several sorted sets that exists."},
    {0},
};

const command_family sorted_pop_commands = {GROUP_SORTED_SET, rows};
