#include "server/store/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "common/invariant.h"
#include "server/store/tags.h"

enum {
    /* Items per two buckets. A bucket that has not split yet holds twice as many as one that has, so a higher load
     * would mostly go to overflow buckets. */
    GROW_LOAD = 11,
    SHRINK_LOAD = 6,
    /* Deleting in scan order leaves keys that share their low bits. Merging on would put them all in one chain. */
    MERGED_LIMIT = 3 * TAG_COUNT,
};

typedef struct bucket {
    uint8_t tags[TAG_COUNT]; /* 0 in an empty slot */
    uint32_t low[TAG_COUNT];
    uint16_t high[TAG_COUNT];
    struct bucket *overflow; /* only from a full bucket */
} bucket;

_Static_assert(sizeof(bucket) == 64, "a bucket is a cache line");

typedef struct slot {
    bucket *bucket;
    unsigned index;
} slot;

uint64_t hash_of(const hash_secret *secret, slice key) {
    return XXH3_64bits_withSecret(key.data, key.length, secret->bytes, sizeof secret->bytes);
}

static uint8_t tag_of(uint64_t hash) { return hash >> 56 ? (uint8_t)(hash >> 56) : 1; }

static bucket *head_at(const table *table, size_t index) { return buckets_at(&table->buckets, index, sizeof(bucket)); }

static bucket *head_of(const table *table, uint64_t hash) { return head_at(table, table_bucket_of(table, hash)); }

/* With its mark, for moving it to another slot. */
static void *marked_item_in(const bucket *bucket, unsigned index) {
    return (void *)((uintptr_t)bucket->high[index] << 32 | bucket->low[index]); /* NOLINT(performance-no-int-to-ptr) */
}

static void *item_in(const bucket *bucket, unsigned index) {
    return (void *)((uintptr_t)marked_item_in(bucket, index) & ~(uintptr_t)1); /* NOLINT(performance-no-int-to-ptr) */
}

static void fill(slot slot, uint8_t tag, const void *item) {
    INVARIANT((uintptr_t)item >> 48 == 0);
#ifdef __SANITIZE_ADDRESS__
    if (item) __lsan_ignore_object(item); /* the leak detector cannot follow a pointer that is stored in two parts */
#endif
    tags_put(slot.bucket->tags, slot.index, tag);
    slot.bucket->low[slot.index] = (uint32_t)(uintptr_t)item;
    slot.bucket->high[slot.index] = (uint16_t)((uintptr_t)item >> 32);
}

static unsigned slots_used(const bucket *bucket) {
    tag_set empty = tags_match(bucket->tags, 0);
    return empty ? tag_set_first(empty) : TAG_COUNT;
}

static bucket *add_overflow(table *table, bucket *full) {
    return full->overflow = memory_allocate_zeroed(table->meter, sizeof *full);
}

static void chain_append(table *table, bucket *chain, uint8_t tag, const void *item) {
    while (chain->overflow) chain = chain->overflow;
    unsigned used = slots_used(chain);
    if (used == TAG_COUNT) chain = add_overflow(table, chain);
    fill((slot){chain, used % TAG_COUNT}, tag, item);
}

static void free_overflow(table *table, bucket *overflow) {
    while (overflow) {
        bucket *next = overflow->overflow;
        memory_free(table->meter, overflow, sizeof *overflow);
        overflow = next;
    }
}

void table_free(table *table) {
    for (size_t index = 0; index < table->buckets.count; index++) free_overflow(table, head_at(table, index)->overflow);
    buckets_free(&table->buckets, sizeof(bucket), table->meter);
    *table = table_make(table->key_of, table->secret, table->meter);
}

void *table_find(const table *table, slice key, uint64_t hash) {
    if (!table->count) return NULL;
    for (const bucket *chain = head_of(table, hash); chain; chain = chain->overflow) {
        for (tag_set matches = tags_match(chain->tags, tag_of(hash)); matches; matches = tag_set_rest(matches)) {
            void *item = item_in(chain, tag_set_first(matches));
            if (slice_equals(table->key_of(item), key)) return item;
        }
    }
    return NULL;
}

void *table_guess(const bucket *head, uint64_t hash) {
    for (const bucket *chain = head; chain; chain = chain->overflow) {
        tag_set matches = tags_match(chain->tags, tag_of(hash));
        if (matches) return item_in(chain, tag_set_first(matches));
    }
    return NULL;
}

void table_insert(table *table, void *item, uint64_t hash) {
    if (!table->buckets.count) buckets_add(&table->buckets, sizeof(bucket), table->meter);
    chain_append(table, head_of(table, hash), tag_of(hash), item);
    table->count++;
}

static slot slot_holding(bucket *chain, const void *item, uint64_t hash) {
    for (; chain; chain = chain->overflow)
        for (tag_set matches = tags_match(chain->tags, tag_of(hash)); matches; matches = tag_set_rest(matches))
            if (item_in(chain, tag_set_first(matches)) == item) return (slot){chain, tag_set_first(matches)};
    UNREACHABLE();
}

void table_remove(table *table, const void *item, uint64_t hash) {
    bucket *last = head_of(table, hash), *before_last = NULL;
    slot gap = slot_holding(last, item, hash);
    for (; last->overflow; last = last->overflow) before_last = last;

    unsigned moved = slots_used(last) - 1;
    fill(gap, last->tags[moved], marked_item_in(last, moved));
    fill((slot){last, moved}, 0, NULL);
    if (moved == 0 && before_last) {
        free_overflow(table, last);
        before_last->overflow = NULL;
    }
    table->count--;
}

void table_replace(table *table, const void *item, void *replacement, uint64_t hash) {
    fill(slot_holding(head_of(table, hash), item, hash), tag_of(hash), replacement);
}

bool table_grow(table *table, table_step *step) {
    if (2 * table->count <= GROW_LOAD * table->buckets.count) return false;
    buckets_add(&table->buckets, sizeof(bucket), table->meter);
    size_t to = table->buckets.count - 1, from = buckets_parent_of_last(&table->buckets);

    bucket split = *head_at(table, from);
    slot ends[2] = {{head_at(table, from)}, {head_at(table, to)}};
    *ends[0].bucket = (bucket){0};
    for (const bucket *chain = &split; chain; chain = chain->overflow) {
        for (unsigned i = 0, used = slots_used(chain); i < used; i++) {
            slot *end = &ends[(hash_of(table->secret, table->key_of(item_in(chain, i))) & table->buckets.mask) == to];
            if (end->index == TAG_COUNT) *end = (slot){add_overflow(table, end->bucket)};
            fill(*end, chain->tags[i], marked_item_in(chain, i));
            end->index++;
        }
    }
    free_overflow(table, split.overflow);

    /* Buckets split in order, so the keys that the next steps will hash can be on their way. */
    if (from + 2 < table->buckets.count) {
        table_prefetch_items(table, from + 1);
        memory_prefetch(head_at(table, from + 2)->overflow);
    }
    if (step) *step = (table_step){from, to};
    return true;
}

bool table_reserve(table *table, size_t count) {
    for (size_t i = 0; i < SEGMENT_BYTES / sizeof(bucket); i++) {
        if (2 * count <= GROW_LOAD * table->buckets.count) return false;
        buckets_add(&table->buckets, sizeof(bucket), table->meter);
    }
    return true;
}

bool table_shrink(table *table, table_step *step) {
    bool is_sparse = table->buckets.count > 1 && 2 * table->count < SHRINK_LOAD * table->buckets.count;
    if (!is_sparse && !table->has_unwanted_bucket) return false;
    size_t from = table->buckets.count - 1, to = buckets_parent_of_last(&table->buckets);
    size_t moved = table_bucket_size(table, from);
    if (moved && moved + table_bucket_size(table, to) > MERGED_LIMIT && !table->has_unwanted_bucket) return false;
    table->has_unwanted_bucket = false;

    for (const bucket *chain = head_at(table, from); chain; chain = chain->overflow)
        for (unsigned i = 0, used = slots_used(chain); i < used; i++)
            chain_append(table, head_at(table, to), chain->tags[i], marked_item_in(chain, i));
    free_overflow(table, head_at(table, from)->overflow);
    buckets_drop_last(&table->buckets, sizeof(bucket), table->meter);
    if (step) *step = (table_step){from, to};
    return true;
}

size_t table_bucket_size(const table *table, size_t index) {
    if (!table->count) return 0;
    size_t size = 0;
    const bucket *chain = head_at(table, index);
    for (; chain->overflow; chain = chain->overflow) size += TAG_COUNT;
    return size + slots_used(chain);
}

static slot slot_at(const table *table, size_t index, size_t position) {
    bucket *chain = head_at(table, index);
    for (; position >= TAG_COUNT; position -= TAG_COUNT) chain = chain->overflow;
    return (slot){chain, (unsigned)position};
}

void *table_bucket_item(const table *table, size_t index, size_t position) {
    slot found = slot_at(table, index, position);
    return item_in(found.bucket, found.index);
}

void table_visit(const table *table, size_t index, item_visitor *visit, void *context) {
    if (!table->count) return;
    for (const bucket *chain = head_at(table, index); chain; chain = chain->overflow)
        for (unsigned i = 0, used = slots_used(chain); i < used; i++) visit(context, item_in(chain, i));
}

/* Empty slots hold no address, and all slots are compared, so that nothing is mispredicted. */
void *table_bucket_find(const table *table, size_t index, const void *item) {
    if (!table->count) return NULL;
    for (const bucket *chain = head_at(table, index); chain; chain = chain->overflow) {
        bool is_held = false;
        for (unsigned i = 0; i < TAG_COUNT; i++) is_held |= item_in(chain, i) == item;
        if (is_held) return (void *)item;
    }
    return NULL;
}

/* From the chain's end, so that a removal only moves an item that has been visited. */
static void visit_marked(const bucket *chain, item_visitor *visit, void *context) {
    if (chain->overflow) visit_marked(chain->overflow, visit, context);
    for (unsigned marks = tags_odd_words(chain->low); marks;) {
        unsigned last = 31 - (unsigned)__builtin_clz(marks);
        marks ^= 1U << last;
        visit(context, item_in(chain, last));
    }
}

void table_visit_marked(const table *table, size_t index, item_visitor *visit, void *context) {
    if (table->count) visit_marked(head_at(table, index), visit, context);
}

void table_prefetch_marked(const table *table, size_t index) {
    if (!table->count) return;
    for (const bucket *chain = head_at(table, index); chain; chain = chain->overflow)
        for (unsigned marks = tags_odd_words(chain->low); marks; marks &= marks - 1)
            memory_prefetch(marked_item_in(chain, (unsigned)__builtin_ctz(marks)));
}

void table_prefetch_overflow(const table *table, size_t index) {
    if (table->count) memory_prefetch(head_at(table, index)->overflow);
}

static const bucket *next_in_order(const table *table, table_reader *reader) {
    enum { BUCKETS_AHEAD = 16 };
    size_t index = reader->cursor++;
    reader->has_ended = reader->cursor == table->buckets.count;
    if (index + BUCKETS_AHEAD < table->buckets.count) {
        const bucket *coming = head_at(table, index + BUCKETS_AHEAD);
        memory_prefetch(coming->overflow ? coming->overflow : coming);
    }
    return head_at(table, index);
}

static const bucket *next_in_scan(const table *table, table_reader *reader) {
    const bucket *head = head_of(table, reader->cursor);
    reader->cursor = table_next_cursor(table, reader->cursor);
    reader->has_ended = !reader->cursor || --reader->buckets_left <= 0;
    memory_prefetch(head_of(table, reader->cursor));
    return head;
}

/* All slots of a bucket are copied, used or not, since a loop over the used ones would often be mispredicted. */
size_t table_read(const table *table, table_reader *reader, void *items[static TABLE_READ_LIMIT]) {
    if (!table->count) {
        reader->cursor = 0;
        return 0;
    }
    table_reader at = *reader;
    size_t count = 0;
    for (; count + TAG_COUNT <= TABLE_READ_LIMIT; at.chain = at.chain->overflow) {
        if (!at.chain && (at.has_ended || (at.is_scan && at.items_left <= (int64_t)count))) break;
        if (!at.chain) at.chain = at.is_scan ? next_in_scan(table, &at) : next_in_order(table, &at);
        for (unsigned i = 0; i < TAG_COUNT; i++) items[count + i] = item_in(at.chain, i);
        count += slots_used(at.chain);
    }
    at.items_left -= (int64_t)count;
    *reader = at;
    for (size_t i = 0; i < count; i++) memory_prefetch(items[i]);
    return count;
}

void table_bucket_replace(table *table, size_t index, size_t position, void *replacement) {
    slot found = slot_at(table, index, position);
    fill(found, found.bucket->tags[found.index], replacement);
}

void table_move_bucket(table *table, size_t index, mover *mover) {
    buckets_move(&table->buckets, index, sizeof(bucket), mover);
    for (bucket *chain = head_at(table, index); chain; chain = chain->overflow)
        chain->overflow = memory_move(mover, chain->overflow, sizeof *chain);
}

void table_prefetch_bucket(const table *table, size_t index) {
    if (table->count) memory_prefetch(head_at(table, index));
}

const bucket *table_first_step(const table *table, uint64_t hash) { return table->count ? head_of(table, hash) : NULL; }

/* Lookups that go on to an overflow bucket are listed for the next round, since a branch for each would often be
 * mispredicted. A round's prefetches are issued together: see prefetch.c. */
void table_guess_all(table_lookup *lookups, size_t count, const void **items) {
    const void *next[TABLE_GUESS_LIMIT];
    uint8_t pending[TABLE_GUESS_LIMIT];
    size_t pending_count = 0;
    for (size_t i = 0; i < count; i++) {
        items[i] = NULL;
        pending[pending_count] = (uint8_t)i;
        pending_count += lookups[i].chain != NULL;
    }
    while ((count = pending_count)) {
        pending_count = 0;
        for (size_t i = 0; i < count; i++) {
            uint8_t lookup = pending[i];
            const bucket *chain = lookups[lookup].chain;
            tag_set matches = tags_match(chain->tags, tag_of(lookups[lookup].hash));
            uintptr_t hit = -(uintptr_t)(matches != 0);
            uintptr_t item = (uintptr_t)item_in(chain, tag_set_first(matches | ~hit)) & hit;
            uintptr_t onward = (uintptr_t)chain->overflow & ~hit;
            /* NOLINTBEGIN(performance-no-int-to-ptr) */
            items[lookup] = (const void *)item;
            lookups[lookup].chain = (const bucket *)onward;
            next[i] = item | onward ? (const void *)(item | onward) : chain;
            /* NOLINTEND(performance-no-int-to-ptr) */
            pending[pending_count] = lookup;
            pending_count += onward != 0;
        }
        for (size_t i = 0; i < count; i++) memory_prefetch(next[i]);
    }
}

void table_prefetch_items(const table *table, size_t index) {
    if (!table->count) return;
    for (const bucket *chain = head_at(table, index); chain; chain = chain->overflow)
        for (unsigned i = 0, used = slots_used(chain); i < used; i++) memory_prefetch(item_in(chain, i));
}
