#include "server/store/types/builder.h"

#include "server/store/types/change_collection.h"
#include "server/store/types/contents.h"
#include "server/store/types/member_order.h"

static inline __attribute__((always_inline)) void append(builder *builder, const item *item) {
    cell_write(cell_write(buffer_extend(&builder->items, item_size(item)), &item->name), &item->second);
    builder->count++;
}

/* Returns false if the collection would no longer be small. */
static inline __attribute__((always_inline)) bool add_to_small(builder *builder, const item *item) {
    bool fits = builder->count < small_count_limit(builder->type, item) &&
                is_small_length(sizeof(small_count) + builder->items.length + item_size(item));
    if (fits) append(builder, item);
    return fits;
}

static void add_to_large(builder *builder, const member *member) {
    uint64_t hash = 0;
    if (builder->type != TYPE_LIST)
        hash = *BUFFER_PUSH(&builder->hashes, uint64_t) = hash_of(builder->secret, member->name);
    item added = {large_cell_for(builder->large, member->name, large_fingerprint(hash))};
    if (builder->type == TYPE_HASH) added.second = large_cell_for(builder->large, member->value, 0);
    if (builder->type == TYPE_SORTED_SET) added.second = cell_of_score(member->score);
    append(builder, &added);
}

/* The members so far are packed again, since a large collection keeps long strings outside. */
static void enlarge(builder *builder) {
    buffer small = builder->items;
    builder->items = (buffer){.meter = small.meter};
    builder->count = 0;
    builder->large = large_collection_create(builder->type, builder->secret);
    buffer_reserve(&builder->items, small.length);
    for (size_t offset = 0; offset < small.length;) {
        member each;
        offset = (size_t)(item_read(small.data + offset, builder->type, &each) - small.data);
        add_to_large(builder, &each);
    }
    buffer_free(&small);
}

void builder_add(builder *builder, const member *member) {
    if (!builder->large) {
        item added = {cell_of_text(member->name)};
        if (builder->type == TYPE_HASH) added.second = cell_of_text(member->value);
        if (builder->type == TYPE_SORTED_SET) added.second = cell_of_score(member->score);
        if (add_to_small(builder, &added)) return;
        enlarge(builder);
    }
    add_to_large(builder, member);
}

static run packed_run(const builder *builder) {
    return (run){builder->items.data, builder->items.length, builder->count, builder->type};
}

/* A small collection has so few names that a weak hash will do. */
static inline size_t hash_of_cell(const char *cell, size_t bytes, unsigned bits) {
    uint64_t first = 0, last = 0;
    if (bytes >= sizeof first) {
        memcpy(&first, cell, sizeof first);
        memcpy(&last, cell + bytes - sizeof last, sizeof last);
    } else {
        for (size_t i = 0; i < bytes; i++) first = first << 8 | (uint8_t)cell[i];
    }
    uint64_t mixed = (first * UINT64_C(0x9e3779b97f4a7c15)) ^ last;
    return (size_t)((mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> (64 - bits));
}

/* Whether the names are distinct, and a set's integers ascend. Equal names have equal cells. */
static bool small_names_are_sound(run members) {
    enum { SLOTS_PER_NAME_BITS = 3 };
    uint16_t slots[RUN_LIMIT << SLOTS_PER_NAME_BITS]; /* each has a name's offset, plus one */
    unsigned bits = 64 - (unsigned)__builtin_clzll((members.count - 1) | 1) + SLOTS_PER_NAME_BITS;
    memset(slots, 0, sizeof *slots << bits);
    bool has_integer = false;
    int64_t last_integer = 0;
    for (const char *item = members.items, *end; item < members.items + members.bytes;
         item = members.type == TYPE_SET ? end : cell_end(end)) {
        end = cell_end(item);
        if (members.type == TYPE_SET && cell_is_integer(item)) {
            int64_t integer = cell_integer(item);
            if (has_integer && integer <= last_integer) return false;
            has_integer = true;
            last_integer = integer;
            continue;
        }
        size_t bytes = (size_t)(end - item), slot = hash_of_cell(item, bytes, bits);
        for (; slots[slot]; slot = (slot + 1) & (((size_t)1 << bits) - 1))
            if (memcmp(members.items + slots[slot] - 1, item, bytes) == 0) return false;
        slots[slot] = (uint16_t)(item - members.items + 1);
    }
    return true;
}

static bool hashes_are_distinct(const buffer *listed) {
    const uint64_t *hashes = BUFFER_ITEMS(listed, uint64_t);
    size_t count = BUFFER_COUNT(listed, uint64_t), mask = ((size_t)4 << (63 - __builtin_clzll(count))) - 1;
    uint32_t *slots = memory_allocate_zeroed(listed->meter, (mask + 1) * sizeof *slots); /* an index, plus one */
    bool are_distinct = count < UINT32_MAX;
    for (size_t i = 0; i < count && are_distinct; i++) {
        size_t slot = hashes[i] & mask;
        while (slots[slot] && hashes[slots[slot] - 1] != hashes[i]) slot = (slot + 1) & mask;
        are_distinct = !slots[slot];
        slots[slot] = (uint32_t)i + 1;
    }
    memory_free(listed->meter, slots, (mask + 1) * sizeof *slots);
    return are_distinct;
}

static bool scores_are_in_order(run members) {
    double last_score = 0;
    for (const char *item = members.items, *last = NULL, *cell; item < members.items + members.bytes;
         last = item, item = cell_end(cell)) {
        double score = cell_score(cell = cell_end(item));
        if (last && score <= last_score) {
            char digits[INTEGER_TEXT_BYTES];
            bound at = bound_at(score, cell_text(item, digits));
            if (!item_is_before(last, &at)) return false;
        }
        last_score = score;
    }
    return true;
}

static void sort_packed_by_score(builder *builder) {
    buffer unsorted = builder->items;
    member_list members = member_list_make(builder->secret, unsorted.meter);
    for (const char *item = unsorted.data; item < unsorted.data + unsorted.length;
         item = item_end(item, TYPE_SORTED_SET)) {
        char digits[INTEGER_TEXT_BYTES];
        member_list_add(&members, listed_member_of(cell_text(item, digits), cell_score(cell_end(item))));
    }
    member_list_sort_by_score(&members);
    builder->items = (buffer){.meter = unsorted.meter};
    builder->count = 0;
    buffer_reserve(&builder->items, unsorted.length);
    for (size_t i = 0; i < member_list_count(&members); i++) {
        char digits[INTEGER_TEXT_BYTES];
        const listed_member *each = member_list_at(&members, i);
        append(builder, &(item){cell_of_text(listed_name(each, digits)), cell_of_score(each->score)});
    }
    member_list_free(&members);
    buffer_free(&unsorted);
}

static bool has_only(run members, bool (*is_wanted)(const char *cell)) {
    for (const char *cell = members.items; cell < members.items + members.bytes; cell = cell_end(cell))
        if (!is_wanted(cell)) return false;
    return true;
}

static bool is_inside_any_list(const char *cell) { return (uint8_t)*cell < CELL_DOUBLE; }

static size_t small_header_bytes(const builder *builder) {
    return sizeof(small_count) + (builder->earliest_ms == NEVER ? 0 : PACKED_DEADLINE_BYTES) +
           (builder->type == TYPE_LIST ? sizeof(shortcut) : 0);
}

static bool is_small(const builder *builder) {
    run members = packed_run(builder);
    if (members.count > RUN_LIMIT || !is_small_length(small_header_bytes(builder) + members.bytes)) return false;
    return members.count <= SPARSE_LIMIT || members.type == TYPE_HASH ||
           (members.type == TYPE_SET && has_only(members, cell_is_integer));
}

bool builder_check_packed(builder *builder) {
    if (builder->type == TYPE_SORTED_SET && !scores_are_in_order(packed_run(builder))) sort_packed_by_score(builder);
    if (is_small(builder)) return builder->type == TYPE_LIST || small_names_are_sound(packed_run(builder));
    if (builder->earliest_ms != NEVER) return false;
    if (builder->type == TYPE_LIST && has_only(packed_run(builder), is_inside_any_list))
        builder->large = large_collection_create(TYPE_LIST, builder->secret);
    else
        enlarge(builder);
    return builder->type == TYPE_LIST || hashes_are_distinct(&builder->hashes);
}

void builder_free(builder *builder) {
    if (builder->large) {
        run_release(packed_run(builder), &builder->large->base.meter);
        large_collection_free(&builder->large->base);
    }
    buffer_free(&builder->items);
    buffer_free(&builder->hashes);
}

/* One pass measures the buckets, and a second fills them. */
static void fill_buckets(const builder *builder) {
    large_collection *large = builder->large;
    meter *meter = &large->base.meter;
    while (builder->count > GROW_LOAD * large->by_name.count) buckets_add(&large->by_name, sizeof(block *), meter);
    const uint64_t *hashes = BUFFER_ITEMS(&builder->hashes, uint64_t);
    size_t sizes_bytes = large->by_name.count * sizeof(uint32_t);
    uint32_t *sizes = memory_allocate_zeroed(builder->items.meter, sizes_bytes);
    const char *item = builder->items.data, *end;
    for (size_t i = 0; i < builder->count; i++, item = end) {
        end = item_end(item, builder->type);
        sizes[buckets_index_of(&large->by_name, hashes[i])] += (uint32_t)(end - item);
    }
    for (size_t index = 0; index < large->by_name.count; index++) {
        if (!sizes[index]) continue;
        block *made = *large_bucket(large, index) = memory_allocate(meter, sizeof(block) + sizes[index]);
        made->bytes = made->count = 0;
    }
    memory_free(builder->items.meter, sizes, sizes_bytes);

    item = builder->items.data;
    for (size_t i = 0; i < builder->count; i++, item = end) {
        block *bucket = *large_bucket(large, buckets_index_of(&large->by_name, hashes[i]));
        end = item_end(item, builder->type);
        memcpy(bucket->items + bucket->bytes, item, (size_t)(end - item));
        bucket->bytes += (uint32_t)(end - item);
        bucket->count++;
    }
}

static void fill_leaves(const builder *builder) {
    sequence *order = &builder->large->in_order;
    buffer leaves = {.meter = builder->items.meter};
    const char *item = builder->items.data, *last = item + builder->items.length;
    while (item < last) {
        run leaf = {item, .type = builder->type};
        for (const char *end; item < last; item = end, leaf.count++) {
            end = item_end(item, builder->type);
            if (!sequence_leaf_fits(order, leaf.count + 1, (size_t)(end - leaf.items))) break;
        }
        leaf.bytes = (size_t)(item - leaf.items);
        block *made = NULL;
        block_append(&made, leaf, order->meter);
        *BUFFER_PUSH(&leaves, block *) = made;
    }
    sequence_build(order, BUFFER_ITEMS(&leaves, block *), BUFFER_COUNT(&leaves, block *));
    buffer_free(&leaves);
}

static void fill_large(const builder *builder) {
    if (builder->type != TYPE_LIST) fill_buckets(builder);
    if (builder->type == TYPE_LIST || builder->type == TYPE_SORTED_SET) fill_leaves(builder);
    builder->large->count = builder->count;
}

large_collection *build_large_from(run members, const hash_secret *secret) {
    builder builder = {members.type, secret};
    buffer_append(&builder.items, (slice){members.items, members.bytes});
    enlarge(&builder);
    if (builder.count) fill_large(&builder);
    buffer_free(&builder.items);
    buffer_free(&builder.hashes);
    return builder.large;
}

static entry *make_large(const key_ref *ref, const builder *builder, int64_t deadline_ms) {
    fill_large(builder);
    entry *made = keyspace_new_entry(ref->keyspace, ref->key, builder->type, deadline_ms, LARGE_VALUE);
    memcpy(entry_payload(made), &(large_value *){&builder->large->base}, sizeof(large_value *));
    return made;
}

static entry *make_small(const key_ref *ref, const builder *builder, int64_t deadline_ms) {
    bool has_deadlines = builder->earliest_ms != NEVER;
    small_count header = (small_count)(builder->count | (has_deadlines ? HAS_DEADLINES : 0));
    if (builder->type == TYPE_SET && has_only(packed_run(builder), cell_is_integer)) header |= HAS_ONLY_INTEGERS;
    size_t start = small_header_bytes(builder);
    entry *made =
        keyspace_new_entry(ref->keyspace, ref->key, builder->type, deadline_ms, start + builder->items.length);
    memset(entry_payload(made), 0, start);
    memcpy(entry_payload(made), &header, sizeof header);
    if (has_deadlines) deadline_pack(entry_payload(made) + sizeof header, builder->earliest_ms);
    slice_copy(entry_payload(made) + start, buffer_slice(&builder->items));
    return made;
}

/* Undoing the creation drops the whole value, so its members need no undo steps. */
void store_put_built(key_ref *ref, builder *builder, int64_t deadline_ms) {
    edit_install(ref, (builder->large ? make_large : make_small)(ref, builder, deadline_ms));
    edit_record(ref, &(record){RECORD_CREATE, .number = deadline_ms, .count = builder->type});
    buffer_free(&builder->items);
    buffer_free(&builder->hashes);
    edit_record_members(ref);
}

/* As builder_add, but an integer is not parsed again. */
static void add_listed(builder *builder, const listed_member *listed) {
    member each;
    each.value = SLICE("");
    each.score = listed->score + 0.0; /* a sorted set never stores -0 */
    if (!listed->is_integer) {
        each.name = (slice){listed->text, listed->length};
        builder_add(builder, &each);
        return;
    }
    item added = {cell_of_integer(listed->integer)};
    if (builder->type == TYPE_SORTED_SET) added.second = cell_of_score(each.score);
    if (!builder->large && add_to_small(builder, &added)) return;
    if (!builder->large) enlarge(builder);
    *BUFFER_PUSH(&builder->hashes, uint64_t) = hash_of(builder->secret, listed_name(listed, each.digits[0]));
    append(builder, &added);
}

void store_put_members(key_ref *ref, value_type type, member_list *members) {
    enum { USUAL_ITEM_BYTES = 16 };
    size_t count = member_list_count(members);
    builder builder = builder_make(ref->store, type, members->members.meter);
    if (count > (type == TYPE_SET ? RUN_LIMIT : SPARSE_LIMIT)) {
        enlarge(&builder);
        buffer_reserve(&builder.hashes, count * sizeof(uint64_t));
    } else if (type == TYPE_SET) {
        member_list_sort_integers(members);
    }
    buffer_reserve(&builder.items, count * USUAL_ITEM_BYTES);
    for (size_t i = 0; i < count; i++) add_listed(&builder, member_list_at(members, i));
    store_put_built(ref, &builder, NEVER);
}
