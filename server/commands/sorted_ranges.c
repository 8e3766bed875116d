/* Ranges of a sorted set. Whether by rank, score or name, a range first becomes a span of ranks, so counting it or
 * skipping into it takes no walk. */
#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/member_results.h"

typedef enum range_kind { BY_RANK, BY_SCORE, BY_NAME } range_kind;

typedef struct query {
    range_kind kind;
    bool is_reversed, with_scores;
    bool is_general; /* options may choose the kind and the direction */
    bool is_stored;
    int64_t offset, limit; /* a negative limit is none */
    index_range ranks;
    bound low, high;
} query;

/* Reading the arguments. These functions return an error, or NULL, and never reply, because `growth_bytes` calls them
 * too. */

static const char not_an_integer[] = "value is not an integer or out of range";

static bool read_score_bound(slice text, bool is_high, bound *read) {
    bool is_exclusive = text.length && text.data[0] == '(';
    *read = (bound){.has_score = true, .is_after_equals = is_high != is_exclusive};
    return parse_double_leniently(slice_after(text, is_exclusive), &read->score);
}

/* Reads a BYLEX bound. "-" and "+" become bounds with no name, which compare equal to every member, so
 * `is_after_equals` puts them before or after all members. */
static bool read_name_bound(slice text, bool is_high, bound *read) {
    char sign = text.length ? text.data[0] : '\0';
    if (sign == '[' || sign == '(') {
        *read = (bound){.has_name = true, .name = slice_after(text, 1), .is_after_equals = is_high == (sign == '[')};
        return true;
    }
    *read = (bound){.is_after_equals = sign == '+'};
    return text.length == 1 && (sign == '+' || sign == '-');
}

/* `words` are the two ends, in the order of the walk. */
static const char *read_range(query *query, const slice *words) {
    slice low = words[query->is_reversed], high = words[!query->is_reversed];
    if (query->kind == BY_RANK)
        return parse_integer(words[0], &query->ranks.first) && parse_integer(words[1], &query->ranks.last)
                   ? NULL
                   : not_an_integer;
    if (query->kind == BY_SCORE)
        return read_score_bound(low, false, &query->low) && read_score_bound(high, true, &query->high)
                   ? NULL
                   : "min or max is not a float";
    return read_name_bound(low, false, &query->low) && read_name_bound(high, true, &query->high)
               ? NULL
               : "min or max not valid string range item";
}

static const char *read_options(query *query, const slice *word, const slice *end) {
    for (; word < end; word++) {
        bool may_choose_kind = query->is_general && query->kind == BY_RANK;
        if (!query->is_stored && slice_is(*word, "withscores")) {
            query->with_scores = true;
        } else if (end - word > 2 && slice_is(*word, "limit")) {
            if (!parse_integer(word[1], &query->offset) || !parse_integer(word[2], &query->limit))
                return not_an_integer;
            word += 2;
        } else if (query->is_general && !query->is_reversed && slice_is(*word, "rev")) {
            query->is_reversed = true;
        } else if (may_choose_kind && slice_is(*word, "byscore")) {
            query->kind = BY_SCORE;
        } else if (may_choose_kind && slice_is(*word, "bylex")) {
            query->kind = BY_NAME;
        } else {
            return "syntax error";
        }
    }
    if (query->kind == BY_RANK && query->limit != -1)
        return "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX";
    if (query->kind == BY_NAME && query->with_scores)
        return "syntax error, WITHSCORES not supported in combination with BYLEX";
    return NULL;
}

static const char *read_query(const call *call, query *query) {
    const slice *ends = call->args + (query->is_stored ? 3 : 2);
    query->limit = -1;
    const char *error = read_options(query, ends + 2, call->args + call->count);
    return error ? error : read_range(query, ends);
}

static bool call_query(call *call, query *query) {
    const char *error = read_query(call, query);
    if (error) reply_error(call->reply, "ERR %s", error);
    return !error;
}

/* Finding the members. */

static index_span span_by_rank(const query *query, size_t total) {
    index_span span = range_clip(query->ranks, total);
    return (index_span){query->is_reversed ? total - span.first - span.count : span.first, span.count};
}

/* The ranks that the query selects. Cast to unsigned, a negative offset skips every member and a negative limit keeps
 * them all. */
static index_span span_of(const query *query, const entry *set) {
    if (query->kind == BY_RANK) return span_by_rank(query, collection_count(set));
    size_t start = collection_rank(set, &query->low), end = collection_rank(set, &query->high);
    size_t offset = (size_t)query->offset;
    if (start >= end || offset >= end - start) return (index_span){0};
    size_t count = MIN(end - start - offset, (size_t)query->limit);
    return (index_span){query->is_reversed ? end - offset - count : start + offset, count};
}

static member_list gather(const call *call, const query *query, const entry *set) {
    member_list result = result_make(call);
    index_span span = span_of(query, set);
    walker walker;
    walk_ranks(&walker, set, span, false);
    member_list_read(&result, &walker, span.count);
    return result;
}

/* The commands. */

static void get_range(call *call, query *query) {
    key_ref key;
    if (!call_query(call, query) || !call_find(call, call->args[1], TYPE_SORTED_SET, &key)) return;
    score_layout layout = query->with_scores ? layout_with_scores(call->reply) : WITHOUT_SCORES;
    reply_ranks(call->reply, layout, key.entry, span_of(query, key.entry), query->is_reversed);
}

static void zrange(call *call) { get_range(call, &(query){.is_general = true}); }

static void zrevrange(call *call) { get_range(call, &(query){BY_RANK, .is_reversed = true}); }

static void zrangebyscore(call *call) { get_range(call, &(query){BY_SCORE}); }

static void zrevrangebyscore(call *call) { get_range(call, &(query){BY_SCORE, .is_reversed = true}); }

static void zrangebylex(call *call) { get_range(call, &(query){BY_NAME}); }

static void zrevrangebylex(call *call) { get_range(call, &(query){BY_NAME, .is_reversed = true}); }

static void zrangestore(call *call) {
    query query = {.is_general = true, .is_stored = true};
    key_ref source;
    if (!call_query(call, &query) || !call_find_to_read(call, call->args[2], TYPE_SORTED_SET, &source)) return;
    member_list result = gather(call, &query, source.entry);
    result_store(&result, call, call->args[1], TYPE_SORTED_SET);
}

static size_t zrangestore_growth_bytes(const call *call) {
    query query = {.is_general = true, .is_stored = true};
    const entry *source = call_inspect(call, call->args[2]);
    if (!source || source->type != TYPE_SORTED_SET || read_query(call, &query)) return 0;
    member_list result = gather(call, &query, source);
    return result_growth_bytes(&result, call->args[1], TYPE_SORTED_SET);
}

static void count_range(call *call, range_kind kind, bool removes) {
    query query = {kind};
    key_ref key;
    if (!call_query(call, &query) || !call_find(call, call->args[1], TYPE_SORTED_SET, &key)) return;
    index_span span = span_of(&query, key.entry);
    if (removes) store_remove_ranks(&key, span.first, span.count);
    reply_integer(call->reply, (int64_t)span.count);
}

static void zcount(call *call) { count_range(call, BY_SCORE, false); }

static void zlexcount(call *call) { count_range(call, BY_NAME, false); }

static void zremrangebyrank(call *call) { count_range(call, BY_RANK, true); }

static void zremrangebyscore(call *call) { count_range(call, BY_SCORE, true); }

static void zremrangebylex(call *call) { count_range(call, BY_NAME, true); }

static const command rows[] = {
    {"zrange", zrange, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of ranks, scores or names."},
    {"zrevrange", zrevrange, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of ranks, highest first."},
    {"zrangebyscore", zrangebyscore, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of scores."},
    {"zrevrangebyscore", zrevrangebyscore, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of scores, highest first."},
    {"zrangebylex", zrangebylex, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of names."},
    {"zrevrangebylex", zrevrangebylex, .arity = -4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the members in a range of names, highest first."},
    {"zrangestore", zrangestore, .arity = -5, .keys = KEYS_BETWEEN(1, 2), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_ZRANGESTORE, .growth_bytes = zrangestore_growth_bytes,
     .summary = "Store a range of a sorted set in another key."},
    {"zcount", zcount, .arity = 4, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Count the members in a range of scores."},
    {"zlexcount", zlexcount, .arity = 4, .keys = KEY_AT(1), .flags = READS | FAST,
     .summary = "Count the members in a range of names."},
    {"zremrangebyrank", zremrangebyrank, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .event = EVENT_ZREMRANGEBYRANK, .summary = "Remove the members in a range of ranks."},
    {"zremrangebyscore", zremrangebyscore, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM},
     .flags = WRITES, .event = EVENT_ZREMRANGEBYSCORE, .summary = "Remove the members in a range of scores."},
    {"zremrangebylex", zremrangebylex, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .event = EVENT_ZREMRANGEBYLEX, .summary = "Remove the members in a range of names."},
    {0},
};

const command_family sorted_range_commands = {GROUP_SORTED_SET, rows};
