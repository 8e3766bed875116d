/* What the sorted-set commands share: replying with members, and removing them, by their ranks. A span starts
 * at its lowest rank, whichever way it is walked. */
#pragma once

#include "server/commands/arguments.h"

/* A sorted set holds no negative zero. Adding zero changes only that. */
static inline bool put_score(key_ref *key, slice name, double score) {
    return store_put_member(key, TYPE_SORTED_SET, &(member){.name = name, .score = score + 0.0});
}

/* The key goes with its last member. */
void remove_ranks(key_ref *key, index_span span);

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

/* A whole array. */
void reply_ranks(reply *reply, score_layout layout, const entry *set, index_span span, bool is_backwards);
