/* What the sorted-set commands share: replying with members by their ranks. A span starts
 * at its lowest rank, whichever way it is walked. */
#pragma once

#include "server/commands/shared/arguments.h"

/* A sorted set never stores -0. Adding 0.0 turns -0 into 0, and changes no other score. */
static inline bool put_score(key_ref *key, slice name, double score) {
    return store_put_member(key, TYPE_SORTED_SET, &(member){.name = name, .score = score + 0.0});
}

typedef enum score_layout { WITHOUT_SCORES, SCORES_INLINE, SCORES_IN_PAIRS } score_layout;

/* What WITHSCORES asks for in this protocol. */
static inline score_layout layout_with_scores(const reply *reply) {
    return reply->protocol == 3 ? SCORES_IN_PAIRS : SCORES_INLINE;
}

/* The header of an array of `count` members, and then one of them. */
static inline void reply_scored_array(reply *reply, score_layout layout, size_t count) {
    reply_array(reply, layout == SCORES_INLINE ? 2 * count : count);
}

static inline void reply_scored(reply *reply, score_layout layout, slice name, double score) {
    if (layout == SCORES_IN_PAIRS) reply_array(reply, 2);
    reply_bulk(reply, name);
    if (layout != WITHOUT_SCORES) reply_double(reply, score);
}

static inline void walk_ranks(walker *walker, const entry *set, index_span span, bool is_backwards) {
    walker_start(walker, set, is_backwards ? span.first + span.count - 1 : span.first, is_backwards);
}

/* Replies with an array of the members at these ranks. */
void reply_ranks(reply *reply, score_layout layout, const entry *set, index_span span, bool is_backwards);
