/* SORT and SORT_RO. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "server/commands/data.h"
#include "server/commands/shared/names.h"
#include "server/dispatch/dispatcher.h"

/* GET can fetch one large value for any number of members. */
#define STORED_LIMIT_BYTES (2 * GIB)

typedef struct sorting {
    call *call;
    bool is_dry_run; /* only compute `stored_bytes`, with no side effects */

    bool is_descending, is_alphabetic, keeps_order;
    int64_t offset, limit;
    const slice *by, *target; /* NULL if not given */
    buffer gets;              /* slice */

    /* The members, each with its sort key: `score`, or with ALPHA `value`, whose data is NULL if BY found nothing. */
    buffer elements;
    buffer order; /* pointers into `elements` */
    buffer text;  /* for a key's name, or a number */
    size_t stored_bytes;
} sorting;

static sorting sorting_make(call *call) {
    buffer empty = {.meter = call->reply->bytes.meter};
    return (sorting){call, .limit = -1, .gets = empty, .elements = empty, .order = empty, .text = empty};
}

static void sorting_free(sorting *sorting) {
    buffer_free(&sorting->gets);
    buffer_free(&sorting->elements);
    buffer_free(&sorting->order);
    buffer_free(&sorting->text);
}

/* Finds "*" or "->" in a pattern. As in Redis, the search stops at the first NUL. */
static const char *find_in_pattern(slice pattern, const char *mark) {
    return memmem(pattern.data, strnlen(pattern.data, pattern.length), mark, strlen(mark));
}

/* A BY or GET pattern can name any key, so the user needs the right to read all keys. */
static bool may_use_patterns(call *call, const char *option) {
    if (!call->session->is_restricted || call->dispatcher->acl->allows_any_key(call)) return true;
    reply_error(call->reply, "ERR %s option of SORT denied due to insufficient ACL permissions.", option);
    return false;
}

static bool read_options(sorting *sorting) {
    call *call = sorting->call;
    for (const slice *word = call->args + 2, *end = call->args + call->count; word < end; word++) {
        if (slice_is(*word, "asc") || slice_is(*word, "desc")) {
            sorting->is_descending = slice_is(*word, "desc");
        } else if (slice_is(*word, "alpha")) {
            sorting->is_alphabetic = true;
        } else if (slice_is(*word, "limit") && word + 2 < end) {
            if (!call_integer(call, word[1], &sorting->offset) || !call_integer(call, word[2], &sorting->limit))
                return false;
            word += 2;
        } else if (slice_is(*word, "store") && word + 1 < end && call->known->row->flags & WRITES) {
            sorting->target = ++word;
        } else if (slice_is(*word, "by") && word + 1 < end) {
            sorting->by = ++word;
            sorting->keeps_order |= !find_in_pattern(*word, "*");
            if (find_in_pattern(*word, "*") && !may_use_patterns(call, "BY")) return false;
        } else if (slice_is(*word, "get") && word + 1 < end) {
            if (!may_use_patterns(call, "GET")) return false;
            *BUFFER_PUSH(&sorting->gets, slice) = *++word;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

static const entry *find(sorting *sorting, slice key) {
    return sorting->is_dry_run ? call_inspect(sorting->call, key) : call_read_any(sorting->call, key).entry;
}

/* Looks up "#", "key:*" or "key:*->field" for one member. The result's data is NULL if nothing is found, and may point
 * into `field`. */
static slice look_up_pattern(sorting *sorting, slice pattern, slice name, member *field) {
    if (slice_equals(pattern, SLICE("#"))) return name;
    const char *star = find_in_pattern(pattern, "*");
    if (!star) return (slice){0};
    slice rest = slice_after(pattern, (size_t)(star + 1 - pattern.data));
    const char *arrow = find_in_pattern(rest, "->");
    bool has_field = arrow && arrow + 2 < rest.data + rest.length;
    slice suffix = has_field ? slice_first(rest, (size_t)(arrow - rest.data)) : rest;

    sorting->text.length = 0;
    buffer_append(&sorting->text, slice_first(pattern, (size_t)(star - pattern.data)));
    buffer_append(&sorting->text, name);
    buffer_append(&sorting->text, suffix);
    const entry *found = find(sorting, buffer_slice(&sorting->text));
    if (!found || found->type != (has_field ? TYPE_HASH : TYPE_STRING)) return (slice){0};
    if (!has_field) return entry_string(found);
    slice field_name = slice_after(rest, suffix.length + 2);
    return collection_find_live(found, field_name, store_dead_by_ms(sorting->call->store), field) ? field->value
                                                                                                  : (slice){0};
}

/* Unlike other commands, SORT accepts leading spaces, and an empty string as zero. */
static bool parse_weight(sorting *sorting, slice text, double *weight) {
    char *end;
    sorting->text.length = 0;
    buffer_append(&sorting->text, text);
    const char *terminated = buffer_text(&sorting->text);
    errno = 0;
    *weight = strtod(terminated, &end);
    return !*end && errno != ERANGE && !isnan(*weight);
}

static bool set_weight(sorting *sorting, member *element) {
    member field;
    slice weight = sorting->by ? look_up_pattern(sorting, *sorting->by, element->name, &field) : element->name;
    element->score = 0;
    if (!sorting->is_alphabetic) return !weight.data || parse_weight(sorting, weight, &element->score);
    element->value = weight;
    if (weight.data == field.digits[1]) element->value.data = memcpy(element->digits[1], weight.data, weight.length);
    return true;
}

static int compare_weights(const sorting *sorting, const member *a, const member *b) {
    if (!sorting->is_alphabetic)
        return a->score == b->score ? slice_compare(a->name, b->name) : (a->score > b->score) - (a->score < b->score);
    if (a->value.data && b->value.data) return slice_compare(a->value, b->value);
    return (a->value.data != NULL) - (b->value.data != NULL);
}

/* Members that compare equal keep the collection's order. */
static int compare(const void *first, const void *second, void *context) {
    const sorting *sorting = context;
    const member *a = *(member *const *)first, *b = *(member *const *)second;
    int order = sorting->is_descending ? compare_weights(sorting, b, a) : compare_weights(sorting, a, b);
    return order ? order : (a > b) - (a < b);
}

/* A `member` may point into itself, so the buffer gets its full size at once and never moves. */
static member **take(sorting *sorting, walker *walker, size_t count) {
    member *elements = buffer_extend(&sorting->elements, count * sizeof(member));
    member **order = (member **)buffer_extend(&sorting->order, count * sizeof(member *));
    for (size_t i = 0; i < count; i++) walker_next(walker, order[i] = &elements[i]);
    return order;
}

/* take_sorted and take_unsorted return the members from position `first` on. take_sorted returns NULL if a sort key is
 * not a number. */
static member **take_sorted(sorting *sorting, const entry *collection, size_t first) {
    size_t count = collection_count(collection);
    walker walker;
    walker_start(&walker, collection, 0, false);
    member **order = take(sorting, &walker, count);
    bool are_numbers = true;
    for (size_t i = 0; i < count; i++) are_numbers &= set_weight(sorting, order[i]);
    if (!are_numbers) return NULL;
    qsort_r((void *)order, count, sizeof(member *), compare, sorting);
    return order + first;
}

static member **take_unsorted(sorting *sorting, const entry *collection, size_t first, size_t count) {
    walker walker;
    if (collection && collection->type == TYPE_SET) {
        member skipped;
        for (walker_start(&walker, collection, 0, false); first; first--) walker_next(&walker, &skipped);
    } else {
        size_t position = sorting->is_descending ? collection_count(collection) - 1 - first : first;
        walker_start(&walker, collection, position, sorting->is_descending);
    }
    return take(sorting, &walker, count);
}

static void store_result(sorting *sorting, names *result) {
    key_ref target = call_replace(sorting->call, *sorting->target, TYPE_LIST, result->count);
    size_t position = 0;
    for (slice name; names_next(result, &name);) store_insert_element(&target, position++, name);
}

/* Applies the GET patterns to the members, and replies with the result or stores it. */
static void reply_or_store(sorting *sorting, member **order, size_t count) {
    call *call = sorting->call;
    if (!sorting->gets.length) *BUFFER_PUSH(&sorting->gets, slice) = SLICE("#");
    size_t get_count = BUFFER_COUNT(&sorting->gets, slice), mark = reply_mark(call->reply);
    names result = {.bytes.meter = sorting->text.meter};
    if (!sorting->target) reply_array(call->reply, count * get_count);
    bool fits = true;
    for (size_t i = 0; fits && i < count * get_count; i++) {
        member field;
        slice value = look_up_pattern(sorting, BUFFER_ITEMS(&sorting->gets, slice)[i % get_count],
                                      order[i / get_count]->name, &field);
        if (sorting->is_dry_run)
            sorting->stored_bytes += name_stored_bytes(value);
        else if (sorting->target)
            names_add(&result, value);
        else if (value.data)
            reply_bulk(call->reply, value);
        else
            reply_null(call->reply);
        fits = call_reply_fits(call, mark) && result.bytes.length <= STORED_LIMIT_BYTES;
    }
    if (result.bytes.length > STORED_LIMIT_BYTES)
        reply_error(call->reply, "ERR the list would exceed %zu GiB; store less", STORED_LIMIT_BYTES / GIB);
    else if (sorting->target && !sorting->is_dry_run)
        store_result(sorting, &result);
    buffer_free(&result.bytes);
}

static void sort_key(sorting *sorting) {
    call *call = sorting->call;
    const entry *collection = find(sorting, call->args[1]);
    if (collection && collection->type != TYPE_LIST && collection->type != TYPE_SET &&
        collection->type != TYPE_SORTED_SET) {
        call_type_error(call);
        return;
    }
    /* A set has no defined order, so it is sorted anyway when the result is stored or goes to a script. */
    bool is_set = collection && collection->type == TYPE_SET;
    if (is_set && sorting->keeps_order && (sorting->target || call->origin == FROM_SCRIPT)) {
        sorting->keeps_order = false;
        sorting->is_alphabetic = true;
        sorting->by = NULL;
    }
    size_t total = collection_count(collection), first = MIN((size_t)MAX(sorting->offset, 0), total);
    size_t count = sorting->limit < 0 ? total - first : MIN((size_t)sorting->limit, total - first);
    member **order = sorting->keeps_order ? take_unsorted(sorting, collection, first, count)
                                          : take_sorted(sorting, collection, first);
    if (order)
        reply_or_store(sorting, order, count);
    else
        reply_error(call->reply, "ERR One or more scores can't be converted into double");
}

static void sort(call *call) {
    sorting sorting = sorting_make(call);
    if (read_options(&sorting)) sort_key(&sorting);
    sorting_free(&sorting);
}

static size_t sort_growth_bytes(const call *real) {
    call dry_run = *real;
    reply discarded = {.protocol = 2, .bytes.meter = real->reply->bytes.meter};
    dry_run.reply = &discarded;
    sorting sorting = sorting_make(&dry_run);
    sorting.is_dry_run = true;
    if (read_options(&sorting) && sorting.target) sort_key(&sorting);
    sorting_free(&sorting);
    buffer_free(&discarded.bytes);
    return sorting.stored_bytes ? sorting.stored_bytes + memory_footprint(sorting.target->length) : 0;
}

/* The position of the key after the last STORE, or 0. */
static size_t find_store_key(const slice *args, size_t count) {
    size_t target = 0;
    for (size_t at = 2; at + 1 < count; at++) {
        if (slice_is(args[at], "store"))
            target = ++at;
        else if (slice_is(args[at], "limit"))
            at += 2;
        else if (slice_is(args[at], "by") || slice_is(args[at], "get"))
            at++;
    }
    return target;
}

enum { SORT_CATEGORIES = ACL_SET | ACL_SORTEDSET | ACL_LIST | ACL_DANGEROUS };

static const command rows[] = {
    {"sort", sort, .arity = -2, .keys = KEY_AT(1), .key_use = {KEY_READ, KEY_REPLACED, .find_other = find_store_key},
     .flags = WRITES | GROWS | READS_UNNAMED_KEYS, .event = EVENT_SORTSTORE, .growth_bytes = sort_growth_bytes,
     .categories = SORT_CATEGORIES, .not_categories = ACL_KEYSPACE,
     .summary = "Sort a list, a set or a sorted set, by its members or by other keys, and get or store the result."},
    {"sort_ro", sort, .arity = -2, .keys = KEY_AT(1), .flags = READS | READS_UNNAMED_KEYS,
     .categories = SORT_CATEGORIES, .not_categories = ACL_KEYSPACE,
     .summary = "The same as SORT without STORE, so that it works on a replica."},
    {0},
};

const command_family sort_commands = {GROUP_GENERIC, rows};
