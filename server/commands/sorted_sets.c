/* The members of a sorted set, by name: their scores and ranks. */
#include <math.h>

#include "server/commands/data.h"
#include "server/commands/shared/member_results.h"
#include "server/commands/shared/members.h"
#include "server/dispatch/command_memory.h"

/* The options of ZADD. */
enum {
    IF_ABSENT = 1 << 0,
    IF_PRESENT = 1 << 1,
    IF_GREATER = 1 << 2,
    IF_LESS = 1 << 3,
    COUNT_CHANGED = 1 << 4,
    INCREMENT = 1 << 5,
};

static unsigned option_named(slice word) {
    if (word.length != 2) return slice_is(word, "incr") ? INCREMENT : 0;
    return slice_is(word, "nx")   ? IF_ABSENT
           : slice_is(word, "xx") ? IF_PRESENT
           : slice_is(word, "gt") ? IF_GREATER
           : slice_is(word, "lt") ? IF_LESS
           : slice_is(word, "ch") ? COUNT_CHANGED
                                  : 0;
}

/* Validates the score and member pairs in `words`. It returns the first score in `first_score`, so that the usual ZADD
 * of one member parses it only once. */
static const char *check_pairs(unsigned options, const slice *words, size_t count, double *first_score) {
    unsigned exclusive = options & (IF_ABSENT | IF_GREATER | IF_LESS);
    if (!count || count % 2) return "syntax error";
    if ((options & IF_ABSENT) && (options & IF_PRESENT)) return "XX and NX options at the same time are not compatible";
    if (exclusive & (exclusive - 1)) return "GT, LT, and/or NX options at the same time are not compatible";
    if ((options & INCREMENT) && count > 2) return "INCR option supports a single increment-element pair";
    for (; count; count -= 2)
        if (!parse_double(words[count - 2], first_score)) return "value is not a valid float";
    return NULL;
}

typedef enum outcome { SKIPPED, NOT_A_NUMBER, UNCHANGED, UPDATED, ADDED } outcome;

/* With INCR, `*score` becomes the new score. Without options the old score is not looked up, so an existing member
 * always counts as UPDATED. */
static outcome add_member(key_ref *key, unsigned options, slice name, double *score) {
    member old;
    bool exists = options && collection_find(key->entry, name, &old);
    if (options & (exists ? IF_ABSENT : IF_PRESENT)) return SKIPPED;
    if (exists) {
        if (options & INCREMENT) *score += old.score;
        if (isnan(*score)) return NOT_A_NUMBER;
        if (((options & IF_GREATER) && *score <= old.score) || ((options & IF_LESS) && *score >= old.score))
            return SKIPPED;
        if (*score == old.score) return UNCHANGED;
    }
    return put_score(key, name, *score) ? ADDED : UPDATED;
}

static void increment(call *call, key_ref *key, unsigned options, slice name, double score) {
    call_label(call, EVENT_ZINCR);
    outcome result = add_member(key, options, name, &score);
    if (result == NOT_A_NUMBER)
        reply_error(call->reply, "ERR resulting score is not a number (NaN)");
    else if (result == SKIPPED)
        reply_null(call->reply);
    else
        reply_double(call->reply, score);
}

static void create(call *call, key_ref *key, size_t first) {
    member_list members = result_make(call);
    member_list_reserve(&members, (call->count - first) / 2);
    for (size_t at = first; at < call->count; at += 2) {
        double score;
        parse_double(call->args[at], &score);
        member_list_add(&members, listed_member_of(call->args[at + 1], score));
    }
    result_create(&members, call, key, TYPE_SORTED_SET);
}

static void add(call *call, unsigned options) {
    size_t first = 2;
    for (unsigned option; first < call->count && (option = option_named(call->args[first])); first++) options |= option;
    double score;
    const char *problem = check_pairs(options, call->args + first, call->count - first, &score);
    if (problem) {
        reply_error(call->reply, "ERR %s", problem);
        return;
    }
    key_ref key;
    if (!call_find(call, call->args[1], TYPE_SORTED_SET, &key)) return;
    if (options & INCREMENT) {
        increment(call, &key, options, call->args[first + 1], score);
        return;
    }
    if (!options && is_built_at_once(&key, (call->count - first) / 2)) {
        create(call, &key, first);
        return;
    }
    int64_t counted = 0;
    for (size_t at = first; at < call->count; at += 2) {
        prefetch_members(call, &key, first + 1, at + 1, 2);
        if (at > first) parse_double(call->args[at], &score);
        outcome result = add_member(&key, options, call->args[at + 1], &score);
        counted += result == ADDED || (result == UPDATED && (options & COUNT_CHANGED));
    }
    reply_integer(call->reply, counted);
}

static void zadd(call *call) { add(call, 0); }

static void zincrby(call *call) { add(call, INCREMENT); }

static void zrem(call *call) { members_remove(call, TYPE_SORTED_SET); }

static void zcard(call *call) { members_count(call, TYPE_SORTED_SET); }

static void zscan(call *call) { members_scan(call, TYPE_SORTED_SET); }

static void zrandmember(call *call) { members_random(call, TYPE_SORTED_SET); }

static void reply_score(reply *reply, double score) {
    if (isnan(score))
        reply_null(reply);
    else
        reply_double(reply, score);
}

static void zscore(call *call) {
    key_ref key;
    member found;
    if (call_find(call, call->args[1], TYPE_SORTED_SET, &key))
        reply_score(call->reply, collection_find(key.entry, call->args[2], &found) ? found.score : NAN);
}

static void zmscore(call *call) { reply_for_each_name(call, TYPE_SORTED_SET, reply_score); }

static void reply_rank_of(call *call, const entry *set, bool is_reversed, bool with_score) {
    member found;
    if (!collection_find(set, call->args[2], &found)) {
        if (with_score)
            reply_null_array(call->reply);
        else
            reply_null(call->reply);
        return;
    }
    bound at = bound_at(found.score, found.name);
    size_t rank = collection_rank(set, &at);
    if (with_score) reply_array(call->reply, 2);
    reply_integer(call->reply, (int64_t)(is_reversed ? collection_count(set) - 1 - rank : rank));
    if (with_score) reply_double(call->reply, found.score);
}

static void find_rank(call *call, bool is_reversed) {
    key_ref key;
    if (call->count > 4)
        call_arity_error(call);
    else if (call->count == 4 && !slice_is(call->args[3], "withscore"))
        call_syntax_error(call);
    else if (call_find(call, call->args[1], TYPE_SORTED_SET, &key))
        reply_rank_of(call, key.entry, is_reversed, call->count == 4);
}

static void zrank(call *call) { find_rank(call, false); }

static void zrevrank(call *call) { find_rank(call, true); }

/* A large sorted set stores short names twice, so the arguments' size would be too low an estimate. The members are
 * every other argument, counting from the end. Scores are not parsed: pi stands for one that takes the most space. */
static size_t zadd_growth_bytes(const call *call) {
    size_t bytes = new_key_bytes(call->args[1]);
    for (size_t at = call->count - 1; at > 2; at -= 2) bytes += collection_scored_bytes(call->args[at], M_PI);
    return bytes;
}

static const command rows[] = {
    {"zadd", zadd, .arity = -4, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS | FAST,
     .event = EVENT_ZADD, .growth_bytes = zadd_growth_bytes,
     .summary = "Add members to a sorted set, or change their scores."},
    {"zincrby", zincrby, .arity = 4, .keys = KEY_AT(1), .flags = WRITES | GROWS | FAST,
     .summary = "Add to a member's score."},
    {"zrem", zrem, .arity = -3, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES | FAST,
     .event = EVENT_ZREM, .summary = "Remove members from a sorted set."},
    {"zcard", zcard, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Count the members of a sorted set."},
    {"zscore", zscore, .arity = 3, .keys = KEY_AT(1), .flags = READS | FAST, .summary = "Get a member's score."},
    {"zmscore", zmscore, .arity = -3, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get the scores of several members."},
    {"zrank", zrank, .arity = -3, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get a member's position, from the lowest score."},
    {"zrevrank", zrevrank, .arity = -3, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Get a member's position, from the highest score."},
    {"zscan", zscan, .arity = -3, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC | TAKES_CURSOR,
     .summary = "Go through the members of a sorted set, a few at a time."},
    {"zrandmember", zrandmember, .arity = -2, .keys = KEY_AT(1), .flags = READS | NONDETERMINISTIC,
     .summary = "Get random members of a sorted set."},
    {0},
};

const command_family sorted_set_commands = {GROUP_SORTED_SET, rows};
