#include "server/commands/shared/sorted_ranks.h"

#include "server/commands/shared/member_replies.h"

void reply_ranks(reply *reply, score_layout layout, const entry *set, index_span span, bool is_backwards) {
    walker walker;
    member each;
    reply_scored_array(reply, layout, span.count);
    walk_ranks(&walker, set, span, is_backwards);
    if (layout == WITHOUT_SCORES) {
        reply_members(reply, &walker, span.count, MEMBER_NAMES);
        return;
    }
    for (; span.count && walker_next(&walker, &each); span.count--) reply_scored(reply, layout, each.name, each.score);
}
