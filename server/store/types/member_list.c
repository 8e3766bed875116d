#include "server/store/types/member_list.h"

#include <math.h>

#include "server/store/types/contents.h"

/* So many members are hashed and prefetched before the first of them is looked up: in a large
 * collection, and in the list's own table. */
enum { BATCH = 32, TABLE_BATCH = 128 };

/* A lookup in a large collection costs about as much as this many in the list's own table. */
enum { PROBES_PER_LOOKUP = 3 };

/* Up to this many scans of a small collection cost less than hashing its members. */
enum { SCAN_LIMIT = 6 };

/* Seeking an integer in a small set costs about as much as decoding this many. */
enum { STEPS_PER_SEEK = 8 };

/* Reading. */

static inline const char *read_item(const char *item, bool has_score, listed_member *read) {
    if ((uint8_t)*item < CELL_INTEGER) {
        *read = (listed_member){.text = item + 1, (uint8_t)*item, .score = 1};
    } else if (cell_is_integer(item)) {
        *read = (listed_member){.integer = item_integer(item), .is_integer = true, .score = 1};
    } else {
        char unused[INTEGER_TEXT_BYTES];
        slice name = cell_text(item, unused);
        *read = (listed_member){.text = name.data, (uint32_t)name.length, .score = 1};
    }
    item = cell_end(item);
    if (!has_score) return item;
    read->score = cell_score(item);
    return cell_end(item);
}

/* Returns how many it has read. */
static size_t read_members(walker *walker, listed_member *read, size_t count) {
    size_t done = 0;
    for (run members; walker_next_run(walker, count - done, &members); done += members.count) {
        bool has_scores = members.type == TYPE_SORTED_SET;
        const char *item = members.items;
        for (size_t i = members.count; i; i--) item = read_item(item, has_scores, read++);
    }
    return done;
}

void member_list_read(member_list *list, walker *walker, size_t count) {
    count = MIN(count, walker->left);
    if (count) read_members(walker, buffer_extend(&list->members, count * sizeof(listed_member)), count);
}

void member_list_read_all(member_list *list, const entry *collection) {
    walker walker;
    walker_start(&walker, collection, 0, false);
    member_list_read(list, &walker, SIZE_MAX);
}

/* The list's table. It has linear probing, and is at most half full. A slot is 0 if it is free. Otherwise it has the
 * member's index plus 1 in the bits that choose a slot, and the member's hash in the others. */

void member_list_drop_index(member_list *list) {
    memory_free(list->members.meter, list->slots, list->slot_count * sizeof *list->slots);
    list->slots = NULL;
    list->slot_count = list->indexed = 0;
}

void member_list_free(member_list *list) {
    member_list_drop_index(list);
    buffer_free(&list->members);
}

static void hash_batch(const member_list *list, const listed_member *members, size_t count, uint64_t *hashes) {
    for (size_t i = 0; i < count; i++) {
        const listed_member *each = &members[i];
        hashes[i] = hash_of(list->secret, each->is_integer ? (slice){(const char *)&each->integer, sizeof each->integer}
                                                           : (slice){each->text, each->length});
        __builtin_prefetch(&list->slots[hashes[i] & (list->slot_count - 1)]);
    }
}

static inline bool have_same_name(const listed_member *a, const listed_member *b) {
    if (a->is_integer || b->is_integer) return a->is_integer == b->is_integer && a->integer == b->integer;
    return slice_equals((slice){a->text, a->length}, (slice){b->text, b->length});
}

static inline listed_member *member_in(const member_list *list, uint64_t slot) {
    return member_list_at(list, (slot & (list->slot_count - 1)) - 1);
}

/* The slot of the member with that name, or else the free one for it. */
static inline uint64_t *slot_for(const member_list *list, const listed_member *sought, uint64_t hash) {
    uint64_t mask = list->slot_count - 1;
    for (uint64_t at = hash;; at++) {
        uint64_t *slot = &list->slots[at & mask];
        if (!*slot || ((*slot ^ hash) <= mask && have_same_name(member_in(list, *slot), sought))) return slot;
    }
}

static inline void index_next(member_list *list, uint64_t *slot, uint64_t hash) {
    *slot = (hash & ~(list->slot_count - 1)) | ++list->indexed;
}

/* Brings the table up to date, with room for `more` members. A small table is kept emptier, since a search that ends at
 * its first slot is one that the CPU predicts. */
static void index_members(member_list *list, size_t more) {
    enum { SPARSE_SLOTS = 4096, SPARSE_SLOTS_PER_MEMBER = 6 };
    size_t count = member_list_count(list), room = count + more;
    if (list->slot_count <= 2 * room) {
        member_list_drop_index(list);
        size_t wanted = MAX(2 * room + 1, MIN(SPARSE_SLOTS_PER_MEMBER * room, SPARSE_SLOTS));
        for (list->slot_count = 8; list->slot_count < wanted;) list->slot_count *= 2;
        list->slots = memory_allocate_zeroed(list->members.meter, list->slot_count * sizeof *list->slots);
    }
    while (list->indexed < count) {
        uint64_t hashes[BATCH];
        const listed_member *batch = member_list_at(list, list->indexed);
        size_t size = MIN(BATCH, count - list->indexed);
        hash_batch(list, batch, size, hashes);
        for (size_t i = 0; i < size; i++) index_next(list, slot_for(list, &batch[i], hashes[i]), hashes[i]);
    }
}

void member_list_remove_repeats(member_list *list) {
    size_t count = member_list_count(list);
    list->members.length = 0;
    member_list_drop_index(list);
    index_members(list, count);
    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t hashes[BATCH];
        const listed_member *batch = member_list_at(list, first);
        size_t size = MIN(BATCH, count - first);
        hash_batch(list, batch, size, hashes);
        for (size_t i = 0; i < size; i++) {
            uint64_t *slot = slot_for(list, &batch[i], hashes[i]);
            if (!*slot) index_next(list, slot, hashes[i]);
            *member_in(list, *slot) = batch[i];
        }
    }
    list->members.length = list->indexed * sizeof(listed_member);
    member_list_drop_index(list);
}

/* Looks each member of the collection up in the list's table. */
static void probe(member_list *list, const entry *collection, bool adds_missing, match_visitor *visit, void *context) {
    walker walker;
    walker_start(&walker, collection, 0, false);
    index_members(list, adds_missing ? walker.left : 0);
    if (adds_missing) member_list_reserve(list, walker.left);
    listed_member batch[TABLE_BATCH];
    uint64_t hashes[TABLE_BATCH];
    for (size_t size; (size = read_members(&walker, batch, TABLE_BATCH));) {
        hash_batch(list, batch, size, hashes);
        for (size_t i = 0; i < size; i++) {
            uint64_t *slot = slot_for(list, &batch[i], hashes[i]);
            if (!*slot && adds_missing) {
                member_list_add(list, batch[i]);
                index_next(list, slot, hashes[i]);
            }
            if (*slot) visit(context, member_in(list, *slot), batch[i].score);
        }
    }
}

/* Searching a collection. */

static double score_at(run members, spot found) {
    if (!found.bytes) return NAN;
    return members.type == TYPE_SET ? 1 : cell_score(cell_end(members.items + found.offset));
}

/* Takes each step of the searches for all names, so that their cache misses overlap. A block's length is not known
 * until its header has come, so it fetches as much as a usual one has. */
static void prefetch_batch(const large_collection *large, const slice *names, size_t count, uint64_t *hashes,
                           block ***buckets) {
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of(large->secret, names[i]);
        memory_prefetch(buckets[i] = large_bucket(large, buckets_index_of(&large->by_name, hashes[i])));
    }
    size_t lines = large->base.type == TYPE_SET ? 3 : 4;
    for (size_t i = 0; i < count; i++)
        for (size_t line = 0; *buckets[i] && line < lines; line++)
            memory_prefetch((const char *)*buckets[i] + 64 * line);
}

void collection_prefetch(const entry *collection, const slice *names, size_t count, size_t stride) {
    enum { CACHED_BYTES = 128 * KIB };
    const large_collection *large = collection ? large_of(collection) : NULL;
    if (!large || large->base.meter.bytes < CACHED_BYTES) return;
    slice gathered[PREFETCHED_NAMES];
    uint64_t hashes[PREFETCHED_NAMES];
    block **buckets[PREFETCHED_NAMES];
    count = MIN(count, PREFETCHED_NAMES);
    for (size_t i = 0; i < count; i++) gathered[i] = names[i * stride];
    prefetch_batch(large, gathered, count, hashes, buckets);
}

/* For at most BATCH names. */
static void find_batch(const entry *collection, const slice *names, size_t count, double *scores) {
    const large_collection *large = large_of(collection);
    if (!large) {
        run members = small_run(collection);
        for (size_t i = 0; i < count; i++) scores[i] = score_at(members, small_find(members, names[i]));
        return;
    }
    uint64_t hashes[BATCH];
    block **buckets[BATCH];
    prefetch_batch(large, names, count, hashes, buckets);
    for (size_t i = 0; i < count; i++) {
        run members = block_run(*buckets[i], collection->type);
        scores[i] = score_at(members, run_find(members, names[i], large_fingerprint(hashes[i])));
    }
}

static void look_up_each(member_list *list, const entry *collection, match_visitor *visit, void *context) {
    for (size_t first = 0, count = member_list_count(list); first < count; first += BATCH) {
        char digits[BATCH][INTEGER_TEXT_BYTES];
        slice names[BATCH];
        double scores[BATCH];
        listed_member *batch = member_list_at(list, first);
        size_t size = MIN(BATCH, count - first);
        for (size_t i = 0; i < size; i++) names[i] = listed_name(&batch[i], digits[i]);
        find_batch(collection, names, size, scores);
        for (size_t i = 0; i < size; i++)
            if (!isnan(scores[i])) visit(context, &batch[i], scores[i]);
    }
}

static bool are_ascending_integers(const member_list *list) {
    const listed_member *members = member_list_at(list, 0);
    for (size_t i = 0, count = member_list_count(list); i < count; i++)
        if (!members[i].is_integer || (i && members[i].integer < members[i - 1].integer)) return false;
    return true;
}

/* A small set has its integers in order too, so one pass over both finds those that they share. */
static void match_integers(member_list *list, run set, match_visitor *visit, void *context) {
    listed_member *next = member_list_at(list, 0), *end = next + member_list_count(list);
    for (const char *item = set.items; item < set.items + set.bytes; item = cell_end(item)) {
        if (!cell_is_integer(item)) continue;
        int64_t integer = item_integer(item);
        while (next->integer < integer)
            if (++next == end) return;
        if (next->integer == integer) visit(context, next, 1);
    }
}

/* The same for a list that is much shorter than the set: it skips ahead to each integer. */
static void seek_integers(member_list *list, run set, match_visitor *visit, void *context) {
    for (size_t i = 0; i < member_list_count(list); i++) {
        spot found = run_seek_integer(set, member_list_at(list, i)->integer);
        if (found.bytes) visit(context, member_list_at(list, i), 1);
        set = run_from(set, found);
    }
}

static bool are_few_lookups(size_t count, const entry *collection) {
    return count <= (large_of(collection) ? collection_count(collection) / PROBES_PER_LOOKUP : SCAN_LIMIT);
}

void member_list_match(member_list *list, const entry *collection, match_visitor *visit, void *context) {
    size_t count = member_list_count(list);
    if (!collection || !count) return;
    bool are_in_order =
        collection->type == TYPE_SET && !large_of(collection) && count <= RUN_LIMIT && are_ascending_integers(list);
    if (are_in_order && count < collection_count(collection) / STEPS_PER_SEEK)
        seek_integers(list, small_run(collection), visit, context);
    else if (are_in_order)
        match_integers(list, small_run(collection), visit, context);
    else if (are_few_lookups(count, collection))
        look_up_each(list, collection, visit, context);
    else
        probe(list, collection, false, visit, context);
}

void member_list_merge(member_list *list, const entry *collection, match_visitor *visit, void *context) {
    probe(list, collection, true, visit, context);
}

void member_list_keep(member_list *list, bool is_marked) {
    size_t count = member_list_count(list), kept = 0;
    if (!count) return;
    listed_member *members = member_list_at(list, 0);
    for (size_t i = 0; i < count; i++) {
        bool stays = members[i].is_marked == is_marked;
        members[kept] = members[i];
        members[kept].is_marked = false;
        kept += stays;
    }
    list->members.length = kept * sizeof(listed_member);
    if (kept < count) member_list_drop_index(list);
}

static void find_through_table(const entry *collection, const hash_secret *secret, const slice *names, size_t count,
                               double *scores) {
    member_list list = member_list_make(secret, NULL);
    member_list_read_all(&list, collection);
    index_members(&list, 0);
    for (size_t i = 0; i < count; i++) {
        listed_member sought = listed_member_of(names[i], 0);
        uint64_t hash;
        hash_batch(&list, &sought, 1, &hash);
        uint64_t slot = *slot_for(&list, &sought, hash);
        scores[i] = slot ? member_in(&list, slot)->score : NAN;
    }
    member_list_free(&list);
}

void collection_find_scores(const entry *collection, const hash_secret *secret, const slice *names, size_t count,
                            double *scores) {
    if (!collection)
        for (size_t i = 0; i < count; i++) scores[i] = NAN;
    else if (!large_of(collection) && count > 2 * SCAN_LIMIT)
        find_through_table(collection, secret, names, count, scores);
    else
        for (size_t first = 0; first < count; first += BATCH)
            find_batch(collection, names + first, MIN(BATCH, count - first), scores + first);
}
