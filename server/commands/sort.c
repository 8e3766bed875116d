/* SORT and SORT_RO. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "server/commands/data.h"
#include "server/commands/shared/names.h"
#include "server/commands/shared/sort_order.h"
#include "server/dispatch/dispatcher.h"
#include "server/store/prefetch.h"

/* GET can fetch one large value for any number of members. */
#define STORED_LIMIT_BYTES (2 * GIB)

/* "#", "key:*" or "key:*->field". Without a star, it finds nothing. */
typedef struct pattern {
    enum { FINDS_NOTHING, FINDS_ITSELF, FINDS_STRING, FINDS_FIELD } kind;
    slice prefix, suffix, field;
} pattern;

typedef struct sorting {
    call *call;
    bool is_dry_run; /* only compute `stored_bytes`, with no side effects */

    bool is_descending, is_alphabetic, keeps_order;
    int64_t offset, limit;
    pattern by;
    const slice *target; /* NULL if not given */
    buffer gets;         /* pattern */

    member_list elements; /* with their weights as scores; they may repeat */
    buffer weights;       /* listed_member: with BY and ALPHA, the text that was found for each element */
    buffer order;         /* sort_key */
    buffer text;          /* for a key's name, or a number */
    size_t stored_bytes;

    /* Compressed texts whose plain copies there was no room to keep, and which are decompressed for each use. */
    buffer unkept; /* slice: for each weight, up to the last such text. It is empty for the others. */
    buffer sides[2];

    const char *problem; /* with the first value that could not be decompressed; or NULL */
    buffer problem_key;
} sorting;

static sorting sorting_make(call *call) {
    buffer empty = {.meter = call->reply->bytes.meter};
    return (sorting){call,
                     .limit = -1,
                     .by.kind = FINDS_ITSELF,
                     .problem_key = empty,
                     .gets = empty,
                     .elements.members = empty,
                     .weights = empty,
                     .unkept = empty,
                     .sides = {empty, empty},
                     .order = empty,
                     .text = empty};
}

static void sorting_free(sorting *sorting) {
    store_release_plain_copies(sorting->call->store, 0);
    buffer_free(&sorting->problem_key);
    buffer_free(&sorting->gets);
    member_list_free(&sorting->elements);
    buffer_free(&sorting->weights);
    buffer_free(&sorting->unkept);
    buffer_free(&sorting->sides[0]);
    buffer_free(&sorting->sides[1]);
    buffer_free(&sorting->order);
    buffer_free(&sorting->text);
}

/* Finds "*" or "->" in a pattern. As in Redis, the search stops at the first NUL. */
static const char *find_in_pattern(slice pattern, const char *mark) {
    return memmem(pattern.data, strnlen(pattern.data, pattern.length), mark, strlen(mark));
}

static pattern parse_pattern(slice text) {
    const char *star = find_in_pattern(text, "*");
    if (!star) return (pattern){slice_equals(text, SLICE("#")) ? FINDS_ITSELF : FINDS_NOTHING};
    slice prefix = slice_first(text, (size_t)(star - text.data)), rest = slice_after(text, prefix.length + 1);
    const char *arrow = find_in_pattern(rest, "->");
    if (!arrow || arrow + 2 == rest.data + rest.length) return (pattern){FINDS_STRING, prefix, rest};
    slice suffix = slice_first(rest, (size_t)(arrow - rest.data));
    return (pattern){FINDS_FIELD, prefix, suffix, slice_after(rest, suffix.length + 2)};
}

static bool names_keys(const pattern *pattern) { return pattern->kind == FINDS_STRING || pattern->kind == FINDS_FIELD; }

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
            sorting->by = parse_pattern(*++word);
            sorting->keeps_order |= !names_keys(&sorting->by);
            if (names_keys(&sorting->by) && !may_use_patterns(call, "BY")) return false;
        } else if (slice_is(*word, "get") && word + 1 < end) {
            if (!may_use_patterns(call, "GET")) return false;
            *BUFFER_PUSH(&sorting->gets, pattern) = parse_pattern(*++word);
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

static void append_key(buffer *text, const pattern *pattern, const listed_member *element) {
    char digits[INTEGER_TEXT_BYTES];
    slice name = listed_name(element, digits);
    char *end = buffer_extend(text, pattern->prefix.length + name.length + pattern->suffix.length);
    slice_copy(slice_copy(slice_copy(end, pattern->prefix), name), pattern->suffix);
}

/* Only the texts that BY finds for ALPHA are needed together, so any other plain copy replaces the one before. A text
 * that is not kept comes back empty. */
static slice decompress(sorting *sorting, const pattern *pattern, const entry *found, slice compressed) {
    store *store = sorting->call->store;
    slice plain = compressed;
    if (sorting->problem) return (slice){0};
    bool is_text_weight = pattern == &sorting->by && sorting->is_alphabetic;
    if (!is_text_weight) store_release_plain_copies(store, 0);
    size_t kept_bytes = store->compression.plain_copy_bytes;
    sorting->problem = store_decompress_value(store, &plain);
    if (sorting->problem) {
        buffer_append(&sorting->problem_key, entry_key(found));
        return (slice){0};
    }
    if (!is_text_weight || store_may_keep_plain_copies(store)) return plain;

    store_release_plain_copies(store, kept_bytes);
    while (BUFFER_COUNT(&sorting->unkept, slice) < BUFFER_COUNT(&sorting->weights, listed_member))
        *BUFFER_PUSH(&sorting->unkept, slice) = (slice){0};
    *BUFFER_PUSH(&sorting->unkept, slice) = compressed;
    return SLICE("");
}

/* Each of these values has been decompressed once, so none is damaged. */
static slice weight_text(void *context, size_t index, int side, char *digits) {
    sorting *sorting = context;
    bool is_listed = index < BUFFER_COUNT(&sorting->unkept, slice);
    slice unkept = is_listed ? BUFFER_ITEMS(&sorting->unkept, slice)[index] : (slice){0};
    if (!unkept.length) return listed_name(&BUFFER_ITEMS(&sorting->weights, listed_member)[index], digits);
    size_t length = compressed_plain_length(unkept);
    char *plain = buffer_reserve(&sorting->sides[side], length);
    dictionary_set_decode(&sorting->call->store->compression.dictionaries, unkept, plain);
    return (slice){plain, length};
}

/* The result's data is NULL if nothing is found, and may point into `field`. */
static slice look_up_pattern(sorting *sorting, const pattern *pattern, const listed_member *element, member *field) {
    if (!names_keys(pattern))
        return pattern->kind == FINDS_ITSELF ? listed_name(element, field->digits[0]) : (slice){0};
    sorting->text.length = 0;
    append_key(&sorting->text, pattern, element);
    const entry *found = find(sorting, buffer_slice(&sorting->text));
    if (!found || entry_type(found) != (pattern->kind == FINDS_FIELD ? TYPE_HASH : TYPE_STRING)) return (slice){0};
    if (pattern->kind == FINDS_STRING)
        return entry_is_compressed(found) ? decompress(sorting, pattern, found, entry_string(found))
                                          : entry_string(found);
    if (!collection_find_live(found, pattern->field, store_dead_by_ms(sorting->call->store), field)) return (slice){0};
    return field->is_compressed ? decompress(sorting, pattern, found, field->value) : field->value;
}

/* The element at a position of the result, or before sorting of the collection. */
static listed_member *element_at(const sorting *sorting, size_t position) {
    size_t index = sorting->order.length ? BUFFER_ITEMS(&sorting->order, sort_key)[position].index : position;
    return member_list_at(&sorting->elements, index);
}

/* Prefetches the keys that the pattern names for the next few elements, unless all keys are likely to be cached. */
static void prefetch_keys(sorting *sorting, const pattern *pattern, size_t first, size_t end) {
    enum { CACHED_KEYS = 8192, LONGEST_KEY_BYTES = KIB };
    const call *call = sorting->call;
    int database = call->session->database;
    if (!names_keys(pattern) || call->store->keyspaces[database]->table.count < CACHED_KEYS) return;
    coming_lookup lookups[PREFETCH_LIMIT];
    size_t count = 0;
    sorting->text.length = 0;
    for (; count < MIN(end - first, PREFETCH_LIMIT) && sorting->text.length <= count * LONGEST_KEY_BYTES; count++) {
        size_t start = sorting->text.length;
        append_key(&sorting->text, pattern, element_at(sorting, first + count));
        lookups[count] = (coming_lookup){.database = database, .key.length = sorting->text.length - start};
    }
    const char *key = buffer_text(&sorting->text);
    for (size_t i = 0; i < count; key += lookups[i++].key.length) lookups[i].key.data = key;
    store_prefetch(call->store, lookups, count);
}

/* Unlike other commands, SORT accepts leading spaces, and an empty string as zero. */
static bool parse_weight(sorting *sorting, slice text, double *weight) {
    /* The usual parser is quicker, but also takes numbers that are too small to be normal. */
    if (parse_double(text, weight) && (isnormal(*weight) || slice_equals(text, SLICE("0")))) return true;
    char *end;
    sorting->text.length = 0;
    buffer_append(&sorting->text, text);
    const char *terminated = buffer_text(&sorting->text);
    errno = 0;
    *weight = strtod(terminated, &end);
    return !*end && errno != ERANGE && !isnan(*weight);
}

static bool set_score(sorting *sorting, listed_member *element) {
    member field;
    if (sorting->by.kind == FINDS_ITSELF && element->is_integer) {
        element->score = (double)element->integer;
        return true;
    }
    slice weight = look_up_pattern(sorting, &sorting->by, element, &field);
    element->score = 0;
    return !weight.data || parse_weight(sorting, weight, &element->score);
}

/* An element for which BY finds nothing comes before all others. */
static void add_text_weight(sorting *sorting, const listed_member *element) {
    member field;
    slice text = look_up_pattern(sorting, &sorting->by, element, &field);
    *BUFFER_PUSH(&sorting->weights, listed_member) =
        text.data ? listed_member_of(text, 1) : (listed_member){.is_marked = true};
}

/* Orders the positions from `first` to `end`. Returns false if a weight is not a number. */
static bool take_sorted(sorting *sorting, const entry *collection, size_t first, size_t end) {
    member_list_read_all(&sorting->elements, collection);
    size_t count = member_list_count(&sorting->elements);
    bool are_numbers = true;
    for (size_t i = 0; i < count; i++) {
        listed_member *element = element_at(sorting, i);
        if (i % PREFETCH_LIMIT == 0) prefetch_keys(sorting, &sorting->by, i, count);
        if (!sorting->is_alphabetic)
            are_numbers &= set_score(sorting, element);
        else if (names_keys(&sorting->by))
            add_text_weight(sorting, element);
        else
            element->score = 0;
    }
    if (!are_numbers || first == end) return are_numbers;
    const buffer *compared = sorting->weights.length ? &sorting->weights : &sorting->elements.members;
    sort_order order = {BUFFER_ITEMS(compared, listed_member),       count,  sorting->is_descending, first, end,
                        sorting->unkept.length ? weight_text : NULL, sorting};
    sort_order_find(&order, buffer_extend(&sorting->order, 2 * count * sizeof(sort_key)));
    return true;
}

/* Reads only the elements from position `first` on. */
static void take_unsorted(sorting *sorting, const entry *collection, size_t first, size_t count) {
    walker walker;
    if (collection && collection->type == TYPE_SET) {
        member skipped;
        for (walker_start(&walker, collection, 0, false); first; first--) walker_next(&walker, &skipped);
    } else {
        size_t position = sorting->is_descending ? collection_count(collection) - 1 - first : first;
        walker_start(&walker, collection, position, sorting->is_descending);
    }
    if (count) member_list_read(&sorting->elements, &walker, count);
}

static void store_result(sorting *sorting, names *result) {
    key_ref target = call_replace(sorting->call, *sorting->target, TYPE_LIST, result->count);
    slice batch[256];
    for (size_t left = result->count, count; left; left -= count) {
        for (count = 0; count < COUNT_OF(batch) && names_next(result, &batch[count]);) count++;
        store_push_elements(&target, batch, count, true);
    }
}

static void emit(sorting *sorting, names *result, slice value) {
    if (sorting->is_dry_run)
        sorting->stored_bytes += name_stored_bytes(value);
    else if (sorting->target)
        names_add(result, value);
    else if (value.data)
        reply_bulk(sorting->call->reply, value);
    else
        reply_null(sorting->call->reply);
}

/* Applies the GET patterns to the elements, and replies with the result or stores it. */
static void reply_or_store(sorting *sorting, size_t first, size_t count) {
    call *call = sorting->call;
    if (!sorting->gets.length) *BUFFER_PUSH(&sorting->gets, pattern) = (pattern){FINDS_ITSELF};
    const pattern *gets = BUFFER_ITEMS(&sorting->gets, pattern);
    size_t get_count = BUFFER_COUNT(&sorting->gets, pattern), mark = reply_mark(call->reply);
    names result = {.bytes.meter = sorting->text.meter};
    if (!sorting->target) reply_array(call->reply, count * get_count);
    bool fits = true;
    for (size_t i = 0; fits && i < count; i++) {
        for (const pattern *get = gets; fits && get < gets + get_count; get++) {
            member field;
            if (i % PREFETCH_LIMIT == 0) prefetch_keys(sorting, get, first + i, first + count);
            emit(sorting, &result, look_up_pattern(sorting, get, element_at(sorting, first + i), &field));
            fits = call_reply_fits(call, mark) && result.bytes.length <= STORED_LIMIT_BYTES;
        }
    }
    if (result.bytes.length > STORED_LIMIT_BYTES)
        reply_error(call->reply, "ERR the list would exceed %zu GiB; store less", STORED_LIMIT_BYTES / GIB);
    else if (sorting->target && !sorting->is_dry_run && !sorting->problem)
        store_result(sorting, &result);
    buffer_free(&result.bytes);
}

static void sort_collection(sorting *sorting) {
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
        sorting->by.kind = FINDS_ITSELF;
    }
    size_t total = collection_count(collection), first = MIN((size_t)MAX(sorting->offset, 0), total);
    size_t count = sorting->limit < 0 ? total - first : MIN((size_t)sorting->limit, total - first);
    if (sorting->keeps_order) take_unsorted(sorting, collection, first, count);
    if (sorting->keeps_order || take_sorted(sorting, collection, first, first + count))
        reply_or_store(sorting, sorting->keeps_order ? 0 : first, count);
    else
        reply_error(call->reply, "ERR One or more scores can't be converted into double");
}

static void sort(call *call) {
    sorting sorting = sorting_make(call);
    size_t mark = reply_mark(call->reply);
    if (read_options(&sorting)) sort_collection(&sorting);
    if (sorting.problem) {
        reply_truncate(call->reply, mark);
        call_value_error(call, buffer_slice(&sorting.problem_key), sorting.problem);
    }
    sorting_free(&sorting);
}

static size_t sort_growth_bytes(const call *real) {
    call dry_run = *real;
    reply discarded = {.protocol = 2, .bytes.meter = real->reply->bytes.meter};
    dry_run.reply = &discarded;
    sorting sorting = sorting_make(&dry_run);
    sorting.is_dry_run = true;
    if (read_options(&sorting) && sorting.target) sort_collection(&sorting);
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
