/* The list commands that find elements by index or by value. Pushes and pops are in list_ends.c. */
#include "server/commands/data.h"
#include "server/commands/list_ends.h"
#include "server/commands/shared/arguments.h"
#include "server/dispatch/command_memory.h"

static void llen(call *call) {
    key_ref key;
    if (call_find(call, call->args[1], TYPE_LIST, &key))
        reply_integer(call->reply, (int64_t)collection_count(key.entry));
}

/* Returns whether there is an element at the index, which counts from the end if negative. */
static bool position_of_index(const entry *list, int64_t index, size_t *position) {
    *position = (size_t)index + (index < 0 ? collection_count(list) : 0);
    return *position < collection_count(list);
}

static void lindex(call *call) {
    key_ref key;
    int64_t index = 0;
    size_t position;
    if (!call_find(call, call->args[1], TYPE_LIST, &key) || (key.entry && !call_integer(call, call->args[2], &index)))
        return;
    if (position_of_index(key.entry, index, &position))
        reply_element(call->reply, key.entry, position);
    else
        reply_null(call->reply);
}

static void lset(call *call) {
    key_ref key;
    int64_t index;
    size_t position;
    if (!call_find(call, call->args[1], TYPE_LIST, &key)) return;
    if (!key.entry) {
        reply_error(call->reply, "ERR no such key");
        return;
    }
    if (!call_integer(call, call->args[2], &index)) return;
    if (!position_of_index(key.entry, index, &position)) {
        reply_error(call->reply, "ERR index out of range");
        return;
    }
    store_insert_element(&key, position, call->args[3]);
    store_remove_elements(&key, position + 1, 1);
    reply_ok(call->reply);
}

static void lrange(call *call) {
    key_ref key;
    index_range range;
    if (!call_range(call, call->args + 2, &range) || !call_find(call, call->args[1], TYPE_LIST, &key)) return;
    index_span span = range_clip(range, collection_count(key.entry));
    reply_elements(call->reply, key.entry, span.first, span.count, false);
}

static void ltrim(call *call) {
    key_ref key;
    index_range range;
    if (!call_range(call, call->args + 2, &range) || !call_find(call, call->args[1], TYPE_LIST, &key)) return;
    reply_ok(call->reply);
    if (!key.entry) return;
    size_t length = collection_count(key.entry);
    index_span kept = range_clip(range, length);
    if (kept.count == length) store_announce(&key);
    store_remove_elements(&key, kept.first + kept.count, length - kept.first - kept.count);
    store_remove_elements(&key, 0, kept.first);
}

/* A walk from either end of a list that looks for one value. */
typedef struct search {
    slice wanted;
    bool is_backwards;
    size_t passed; /* the number of elements already visited */
    walker walker;
} search;

static void search_start(search *search, const entry *list, slice wanted, bool is_backwards, size_t passed) {
    search->wanted = wanted;
    search->is_backwards = is_backwards;
    search->passed = passed;
    walker_start(&search->walker, list, is_backwards ? collection_count(list) - 1 - passed : passed, is_backwards);
}

/* Moves past the next match, unless it would have to pass more than `limit` elements in all. */
static bool search_next(search *search, size_t limit) {
    size_t left = search->walker.left;
    bool is_found = walker_find(&search->walker, search->wanted, limit - search->passed);
    search->passed += left - search->walker.left;
    return is_found;
}

static void linsert(call *call) {
    key_ref key;
    search pivot;
    bool is_after = slice_is(call->args[2], "after");
    if (!is_after && !slice_is(call->args[2], "before")) {
        call_syntax_error(call);
        return;
    }
    if (!call_find(call, call->args[1], TYPE_LIST, &key)) return;
    search_start(&pivot, key.entry, call->args[3], false, 0);
    if (!search_next(&pivot, SIZE_MAX)) {
        reply_integer(call->reply, key.entry ? -1 : 0);
        return;
    }
    store_insert_element(&key, pivot.passed - !is_after, call->args[4]);
    reply_integer(call->reply, (int64_t)collection_count(key.entry));
}

/* Adjacent matches are removed in one change, after which the search continues from the gap. */
static size_t remove_matches(key_ref *key, slice wanted, size_t limit, bool is_backwards) {
    search search;
    size_t removed = 0;
    search_start(&search, key->entry, wanted, is_backwards, 0);
    while (removed < limit && search_next(&search, SIZE_MAX)) {
        size_t kept = search.passed - 1, count = 1;
        while (removed + count < limit && search_next(&search, search.passed + 1)) count++;
        store_remove_elements(key, is_backwards ? collection_count(key->entry) - kept - count : kept, count);
        removed += count;
        search_start(&search, key->entry, wanted, is_backwards, kept);
    }
    return removed;
}

static void lrem(call *call) {
    key_ref key;
    int64_t count;
    if (!call_negatable(call, call->args[2], &count) || !call_find(call, call->args[1], TYPE_LIST, &key)) return;
    size_t limit = count ? (size_t)imaxabs(count) : SIZE_MAX;
    reply_integer(call->reply, (int64_t)remove_matches(&key, call->args[3], limit, count < 0));
}

typedef struct lpos_options {
    size_t rank, count, max_length;
    bool is_backwards, has_count;
} lpos_options;

/* Reads a limit, where 0 means none. */
static bool read_limit(call *call, slice text, const char *error_text, size_t *limit) {
    if (!call_at_least(call, text, 0, error_text, limit)) return false;
    if (!*limit) *limit = SIZE_MAX;
    return true;
}

static bool read_rank(call *call, slice text, lpos_options *options) {
    int64_t rank;
    if (!call_negatable(call, text, &rank)) return false;
    if (rank == 0) {
        reply_error(call->reply,
                    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or "
                    "use negative to start from the end of the list");
        return false;
    }
    options->is_backwards = rank < 0;
    options->rank = (size_t)(rank < 0 ? -rank : rank);
    return true;
}

static bool read_lpos_option(call *call, size_t at, lpos_options *options) {
    if (at + 1 < call->count) {
        slice name = call->args[at], value = call->args[at + 1];
        if (slice_is(name, "rank")) return read_rank(call, value, options);
        if (slice_is(name, "maxlen")) return read_limit(call, value, "MAXLEN can't be negative", &options->max_length);
        if (slice_is(name, "count")) {
            options->has_count = true;
            return read_limit(call, value, "COUNT can't be negative", &options->count);
        }
    }
    call_syntax_error(call);
    return false;
}

static void lpos(call *call) {
    key_ref key;
    search search;
    lpos_options options = {.rank = 1, .count = 1, .max_length = SIZE_MAX};
    for (size_t at = 3; at < call->count; at += 2)
        if (!read_lpos_option(call, at, &options)) return;
    if (!call_find(call, call->args[1], TYPE_LIST, &key)) return;

    size_t mark = reply_mark(call->reply), length = collection_count(key.entry), found = 0;
    search_start(&search, key.entry, call->args[2], options.is_backwards, 0);
    for (size_t rank = 1; found < options.count && search_next(&search, options.max_length); rank++) {
        if (rank < options.rank) continue;
        reply_integer(call->reply, (int64_t)(options.is_backwards ? length - search.passed : search.passed - 1));
        found++;
    }
    if (options.has_count)
        reply_header_at(call->reply, mark, reply_array, found);
    else if (!found)
        reply_null(call->reply);
}

static const command rows[] = {
    {"llen", llen, .arity = 2, .keys = KEY_AT(1), .key_use = {KEY_INSPECTED}, .flags = READS | FAST,
     .summary = "Get the length of a list."},
    {"lindex", lindex, .arity = 3, .keys = KEY_AT(1), .flags = READS, .summary = "Get the element at a position."},
    {"lset", lset, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_UPDATED}, .flags = WRITES | GROWS,
     .event = EVENT_LSET, .condition_fails = first_key_is_absent, .summary = "Replace the element at a position."},
    {"lrange", lrange, .arity = 4, .keys = KEY_AT(1), .flags = READS,
     .summary = "Get the elements between two positions."},
    {"ltrim", ltrim, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES,
     .event = EVENT_LTRIM, .summary = "Keep only the elements between two positions."},
    {"linsert", linsert, .arity = 5, .keys = KEY_AT(1), .key_use = {KEY_ADDED_TO}, .flags = WRITES | GROWS,
     .event = EVENT_LINSERT, .condition_fails = first_key_is_absent,
     .summary = "Add an element before or after another."},
    {"lrem", lrem, .arity = 4, .keys = KEY_AT(1), .key_use = {KEY_REMOVED_FROM}, .flags = WRITES, .event = EVENT_LREM,
     .summary = "Remove elements that equal a value."},
    {"lpos", lpos, .arity = -3, .keys = KEY_AT(1), .flags = READS,
     .summary = "Find the positions of elements that equal a value."},
    {0},
};

const command_family list_commands = {GROUP_LIST, rows};
