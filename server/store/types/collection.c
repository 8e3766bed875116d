#include "server/store/types/collection.h"

#include "server/store/types/contents.h"

/* Few buckets hold more. A random pick draws a bucket and an index below this, and starts over if no member is there,
 * so that members of short buckets are not favoured. */
enum { FULL_BUCKET = 32 };

size_t collection_count(const entry *collection) {
    if (!collection) return 0;
    return large_of(collection) ? large_of(collection)->count : small_run(collection).count;
}

static const char *find_item(const entry *collection, slice name) {
    if (large_of(collection)) return large_find(large_of(collection), name);
    run members = small_run(collection);
    spot found = small_find(members, name);
    return found.bytes ? members.items + found.offset : NULL;
}

bool collection_find(const entry *collection, slice name, member *found) {
    const char *item = collection ? find_item(collection, name) : NULL;
    if (item && found) item_read(item, collection->type, found);
    return item;
}

size_t collection_rank(const entry *collection, const bound *bound) {
    if (!collection) return 0;
    if (large_of(collection)) return sequence_rank(&large_of(collection)->in_order, bound);
    return run_seek(small_run(collection), bound).index;
}

static bool is_in_buckets(const entry *collection) {
    return large_of(collection) && (collection->type == TYPE_HASH || collection->type == TYPE_SET);
}

/* The run that holds a position, which becomes the index in it. Of a list's, it leaves out all but `lead` items in
 * front of that. */
static run run_holding(const entry *collection, size_t *position, size_t lead) {
    if (large_of(collection)) return sequence_leaf(&large_of(collection)->in_order, position, lead);
    spot start = shortcuts_start(small_shortcuts(collection), small_run(collection), *position, lead);
    *position -= start.index;
    return run_from(small_run(collection), start);
}

const char *collection_random_item(const entry *collection, generator *generator) {
    size_t index = random_below(generator, collection_count(collection));
    run members = is_in_buckets(collection) ? (run){0} : run_holding(collection, &index, 0);
    while (index >= members.count) {
        members = large_bucket_run(large_of(collection), random_below(generator, large_of(collection)->by_name.count));
        index = random_below(generator, MAX(members.count, FULL_BUCKET));
    }
    return members.items + run_span(members, index, 0).offset;
}

void collection_random(const entry *collection, generator *generator, member *chosen) {
    item_read(collection_random_item(collection, generator), collection->type, chosen);
}

uint64_t collection_scan(const entry *collection, uint64_t cursor, member_visitor *visit, void *context) {
    if (!collection) return 0;
    const large_collection *large = large_of(collection);
    run members = large ? large_bucket_run(large, buckets_index_of(&large->by_name, cursor)) : small_run(collection);
    member each;
    for (const char *item = members.items; item < members.items + members.bytes;) {
        item = item_read(item, members.type, &each);
        visit(context, &each);
    }
    return large ? buckets_next_cursor(&large->by_name, cursor) : 0;
}

size_t collection_scored_bytes(slice name, double score) { return large_scored_bytes(name, score); }

const char *collection_encoding(const entry *collection) {
    if (large_of(collection))
        return is_in_buckets(collection) ? "hashtable" : collection->type == TYPE_LIST ? "quicklist" : "skiplist";
    if (small_header(collection) & HAS_DEADLINES) return "listpackex";
    run members = small_run(collection);
    const char *item = members.items, *end = item + members.bytes;
    while (members.type == TYPE_SET && item < end && cell_is_integer(item)) item = cell_end(item);
    return item == end ? "intset" : "listpack";
}

void walker_start(walker *walker, const entry *collection, size_t position, bool is_backwards) {
    size_t count = collection_count(collection);
    walker->collection = collection;
    walker->is_backwards = is_backwards;
    walker->left = position >= count ? 0 : is_backwards ? position + 1 : count - position;
    walker->left_in_run = 0;
    walker->next_run = position;
    walker->run_end = NULL;
}

void walker_start_at_bound(walker *walker, const entry *set, const bound *bound) {
    size_t before = 0;
    run members = large_of(set) ? sequence_leaf_of_bound(&large_of(set)->in_order, bound, &before) : small_run(set);
    spot first = run_seek(members, bound);
    walker_start(walker, set, before + first.index, false);
    walker->item = members.items + first.offset;
    walker->run_end = members.items + members.bytes;
    walker->left_in_run = members.count - first.index;
    walker->next_run = before + members.count;
}

static void enter_next_bucket(walker *walker) {
    const large_collection *large = large_of(walker->collection);
    large_prefetch_after(large, walker->next_run);
    run members = large_bucket_run(large, walker->next_run++);
    walker->item = members.items;
    walker->run_end = members.items + members.bytes;
    walker->left_in_run = members.count;
}

/* Items can be read only forwards, so to go backwards it first notes where they all start. Most such walks are short,
 * so in a list it does that for only a few at first. */
static void enter_next_leaf(walker *walker) {
    size_t index = walker->next_run;
    run members = run_holding(walker->collection, &index, walker->run_end ? RUN_LIMIT / 2 : USUAL_LEAD);
    walker->run_end = members.items + members.bytes;
    if (!walker->is_backwards) {
        walker->item = members.items + run_span(members, index, 0).offset;
        walker->left_in_run = members.count - index;
        walker->next_run += walker->left_in_run;
        return;
    }
    const char *item = walker->item = members.items;
    for (size_t i = 0; i <= index; i++, item = item_end(item, members.type))
        walker->offsets[i] = (uint16_t)(item - members.items);
    walker->left_in_run = index + 1;
    walker->next_run -= walker->left_in_run;
}

/* Returns false if no member is left to visit. */
static inline bool enter_run(walker *walker) {
    if (!walker->left) return false;
    while (!walker->left_in_run) {
        if (is_in_buckets(walker->collection))
            enter_next_bucket(walker);
        else
            enter_next_leaf(walker);
    }
    return true;
}

bool walker_next(walker *walker, member *member) {
    if (!enter_run(walker)) return false;
    walker->left--;
    walker->left_in_run--;
    if (walker->is_backwards)
        item_read(walker->item + walker->offsets[walker->left_in_run], walker->collection->type, member);
    else
        walker->item = item_read(walker->item, walker->collection->type, member);
    return true;
}

/* The next members that lie together, up to `limit`. Backwards, that is one. */
static inline void peek_run(const walker *walker, size_t limit, run *members) {
    value_type type = walker->collection->type;
    const char *item = walker->item, *end = walker->run_end;
    size_t count = walker->left_in_run;
    if (walker->is_backwards) {
        item += walker->offsets[count - 1];
        end = item_end(item, type);
        count = 1;
    } else if (limit < count) {
        end = item + run_span((run){item, (size_t)(end - item), count, type}, 0, limit).bytes;
        count = limit;
    }
    *members = (run){item, (size_t)(end - item), count, type};
}

static void pass(walker *walker, size_t count, size_t bytes) {
    walker->left -= count;
    walker->left_in_run -= count;
    if (!walker->is_backwards) walker->item += bytes;
}

bool walker_next_run(walker *walker, size_t limit, run *members) {
    if (!limit || !enter_run(walker)) return false;
    peek_run(walker, limit, members);
    pass(walker, members->count, members->bytes);
    return true;
}

/* Passes up to `limit` elements of the present run, and stops behind a match. */
static bool find_backwards(walker *walker, const sought_name *sought, size_t limit) {
    size_t index = walker->left_in_run, stop = index - MIN(limit, index);
    const char *end = cell_end(walker->item + walker->offsets[index - 1]);
    bool is_found = false;
    while (index > stop && !is_found) {
        const char *item = walker->item + walker->offsets[--index];
        is_found = cell_is_sought(item, end, sought);
        end = item;
    }
    pass(walker, walker->left_in_run - index, 0);
    return is_found;
}

static bool find_forwards(walker *walker, const sought_name *sought, size_t limit) {
    run members;
    peek_run(walker, limit, &members);
    spot found = run_find_sought(members, sought);
    pass(walker, found.index + (found.bytes != 0), found.offset + found.bytes);
    return found.bytes;
}

bool walker_find(walker *walker, slice element, size_t limit) {
    sought_name sought;
    sought_name_init(&sought, element, 0);
    for (size_t stop = walker->left - MIN(limit, walker->left); walker->left > stop && enter_run(walker);)
        if ((walker->is_backwards ? find_backwards : find_forwards)(walker, &sought, walker->left - stop)) return true;
    return false;
}
