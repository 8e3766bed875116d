#include "server/commands/shared/sorted_ranks.h"

void reply_ranks(reply *reply, score_layout layout, const entry *set, index_span span, bool is_backwards) {
    walker walker;
    member each;
    reply_scored_array(reply, layout, span.count);
    walk_ranks(&walker, set, span, is_backwards);
    for (; span.count && walker_next(&walker, &each); span.count--) reply_scored(reply, layout, each.name, each.score);
}

/* If all members go, the key is deleted instead, so that a large set is freed in the background. */
void remove_ranks(key_ref *key, index_span span) {
    if (span.count && span.count == collection_count(key->entry)) {
        store_announce(key);
        store_delete(key, DELETED_BY_COMMAND);
        return;
    }
    walker walker;
    for (member first; span.count; span.count--) {
        walker_start(&walker, key->entry, span.first, false);
        walker_next(&walker, &first);
        store_remove_member(key, first.name);
    }
}
