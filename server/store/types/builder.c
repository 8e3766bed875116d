#include "server/store/types/builder.h"

#include "server/store/types/change_collection.h"
#include "server/store/types/contents.h"
#include "server/store/types/member_order.h"

static void append(builder *builder, const item *item) {
    cell_write(cell_write(buffer_extend(&builder->items, item_size(item)), &item->name), &item->second);
    builder->count++;
}

static void add_to_large(builder *builder, const member *member) {
    uint64_t hash = *BUFFER_PUSH(&builder->hashes, uint64_t) = hash_of(builder->secret, member->name);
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
        if (builder->count < small_count_limit(builder->type, &added) &&
            is_small_length(sizeof(small_count) + builder->items.length + item_size(&added))) {
            append(builder, &added);
            return;
        }
        enlarge(builder);
    }
    add_to_large(builder, member);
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
    large->count = builder->count;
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

/* Undoing the creation drops the whole value, so its members need no undo steps. */
void store_put_built(key_ref *ref, builder *builder, int64_t deadline_ms) {
    store_create_value(ref, builder->type, deadline_ms);
    if (builder->large) {
        fill_buckets(builder);
        if (builder->type == TYPE_SORTED_SET) fill_leaves(builder);
        ref->entry = keyspace_enlarge(ref->keyspace, ref->entry, ref->hash, &builder->large->base);
    } else {
        small_count count = (small_count)builder->count;
        ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, sizeof count + builder->items.length);
        memcpy(entry_payload(ref->entry), &count, sizeof count);
        slice_copy(entry_payload(ref->entry) + sizeof count, buffer_slice(&builder->items));
    }
    buffer_free(&builder->items);
    buffer_free(&builder->hashes);
    edit_record_members(ref);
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
    for (size_t i = 0; i < count; i++) {
        const listed_member *listed = member_list_at(members, i);
        member each;
        each.name = listed_name(listed, each.digits[0]);
        each.score = listed->score + 0.0; /* a sorted set never stores -0 */
        builder_add(&builder, &each);
    }
    store_put_built(ref, &builder, NEVER);
}
