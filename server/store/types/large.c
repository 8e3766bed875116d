#include "server/store/types/large.h"

#include "server/store/types/field_index.h"
#include "server/store/types/sweeping.h"

/* A longer string lies outside. A sorted set has each name in a bucket and in a leaf, which share an outside one, so
 * its limit is lower. */
static size_t longest_inside(value_type type) { return type == TYPE_LIST ? KIB : type == TYPE_SORTED_SET ? 24 : 128; }

cell large_cell_for(large_collection *collection, slice text, uint8_t fingerprint) {
    if (text.length <= longest_inside(collection->base.type)) return cell_of_text(text);
    collection->in_order.owns_strings = collection->base.type == TYPE_LIST;
    return cell_outside(text, fingerprint, &collection->base.meter);
}

static cell value_cell(large_collection *hash, const member *field) {
    if (!field->is_compressed) return large_cell_for(hash, field->value, 0);
    return field->value.length <= longest_inside(TYPE_HASH)
               ? cell_of_compressed(field->value)
               : cell_outside(field->value, COMPRESSED_MARK, &hash->base.meter);
}

static void free_totals(large_collection *hash) {
    if (hash->compressed) memory_free(&hash->base.meter, hash->compressed, sizeof *hash->compressed);
    hash->compressed = NULL;
}

void large_count_compressed(large_collection *hash, slice value, int sign) {
    if (!hash->compressed) hash->compressed = memory_allocate_zeroed(&hash->base.meter, sizeof *hash->compressed);
    compressed_totals_count(hash->compressed, value, sign);
    if (!hash->compressed->values) free_totals(hash);
}

ptrdiff_t large_growth_bytes(const large_collection *hash, const member *field) {
    lookup found = large_look_up(hash, field->name);
    const char *old = cell_end(found.item);
    old += cell_prefix_bytes(old);
    bool is_outside = field->value.length > longest_inside(TYPE_HASH);
    cell inside = cell_of_compressed(field->value); /* no plain cell is longer */
    size_t bucket_bytes = sizeof(block) + (*found.bucket)->bytes, rest = bucket_bytes - (size_t)(cell_end(old) - old);
    size_t new_bytes = memory_footprint(rest + (is_outside ? OUTSIDE_CELL_BYTES : cell_size(&inside)));
    if (is_outside) new_bytes += memory_footprint(sizeof(uint32_t) + field->value.length);
    if (field->is_compressed && !hash->compressed) new_bytes += memory_footprint(sizeof *hash->compressed);
    return (ptrdiff_t)new_bytes - (ptrdiff_t)(memory_footprint(bucket_bytes) + cell_outside_bytes(old));
}

/* The item lies in a bucket and in a leaf, which the allocator rounds up by an eighth on average. The rest is the
 * member's share of their headers and of what points to them. */
size_t large_scored_bytes(slice name, double score) {
    bool is_outside = name.length > longest_inside(TYPE_SORTED_SET);
    cell score_cell = cell_of_score(score);
    size_t item_bytes = (is_outside ? OUTSIDE_CELL_BYTES : 1 + name.length) + cell_size(&score_cell);
    return item_bytes * 9 / 4 + 4 + (is_outside ? memory_footprint(sizeof(uint32_t) + name.length) : 0);
}

large_collection *large_collection_create(value_type type, const hash_secret *secret) {
    large_collection *created = memory_allocate(NULL, sizeof *created);
    *created = (large_collection){
        .base = {{memory_footprint(sizeof *created)}, type},
        .in_order = {.type = type, .meter = &created->base.meter},
        .secret = secret,
    };
    if (type != TYPE_LIST) buckets_add(&created->by_name, sizeof(block *), &created->base.meter);
    return created;
}

void large_collection_free(large_value *value) {
    large_collection *collection = (large_collection *)value;
    meter *meter = &collection->base.meter;
    sequence_free(&collection->in_order);
    field_index_free(collection);
    free_totals(collection);
    for (size_t i = 0; i < collection->by_name.count; i++) {
        large_prefetch_after(collection, i);
        run_release(large_bucket_run(collection, i), meter);
        block_free(*large_bucket(collection, i), meter);
    }
    buckets_free(&collection->by_name, sizeof(block *), meter);
    memory_free(NULL, collection, sizeof *collection);
}

/* Freeing takes time for each block. A list's are large, unless it has strings outside. */
bool large_is_quick_to_free(const large_value *value) {
    return value->type == TYPE_LIST && !((const large_collection *)value)->in_order.owns_strings &&
           value->meter.bytes <= 16 * MIB;
}

static lookup look_up_hashed(const large_collection *collection, slice name, uint64_t hash) {
    size_t index = buckets_index_of(&collection->by_name, hash);
    lookup found = {index, large_bucket(collection, index), .fingerprint = large_fingerprint(hash)};
    block_prefetch(*found.bucket);
    run members = block_run(*found.bucket, collection->base.type);
    found.spot = run_find(members, name, found.fingerprint);
    found.item = found.spot.bytes ? members.items + found.spot.offset : NULL;
    return found;
}

lookup large_look_up(const large_collection *collection, slice name) {
    return look_up_hashed(collection, name, hash_of(collection->secret, name));
}

static void index_copied_deadlines(large_collection *hash, size_t bucket) {
    run fields = large_bucket_run(hash, bucket);
    for (const char *item = fields.items; item < fields.items + fields.bytes; item = item_end(item, TYPE_HASH))
        if (item_deadline_ms(item) != NEVER) field_index_replace(hash, bucket, NEVER, item_deadline_ms(item));
}

/* A sorted set's copied leaves still point to the original's strings, and must point to those of its own buckets. These
 * two do that without looking names up. The first returns whether the bucket has such a string. */
static bool forward_names(run original, run copy) {
    bool has_any = false;
    for (const char *item = copy.items; item < copy.items + copy.bytes; item = item_end(item, TYPE_SORTED_SET)) {
        if ((uint8_t)*item != CELL_OUTSIDE) continue;
        cell_forward(original.items + (item - copy.items), item);
        has_any = true;
    }
    return has_any;
}

static void follow_names(large_collection *copy) {
    for (size_t position = 0; position < copy->count;) {
        run leaf = sequence_leaf(&copy->in_order, &(size_t){position}, 0);
        for (const char *item = leaf.items; item < leaf.items + leaf.bytes; item = item_end(item, TYPE_SORTED_SET))
            if ((uint8_t)*item == CELL_OUTSIDE) cell_follow((char *)item);
        position += leaf.count;
    }
}

large_collection *large_collection_copy(const large_collection *from) {
    large_collection *copy = large_collection_create(from->base.type, from->secret);
    meter *meter = &copy->base.meter;
    copy->count = from->count;
    if (from->compressed) {
        copy->compressed = memory_allocate(meter, sizeof *copy->compressed);
        *copy->compressed = *from->compressed;
    }
    bool shares_names = false;
    for (size_t i = 0; i < from->by_name.count; i++) {
        if (i) buckets_add(&copy->by_name, sizeof(block *), meter);
        large_prefetch_after(from, i);
        *large_bucket(copy, i) = block_copy(*large_bucket(from, i), true, meter);
        if (from->by_deadline) index_copied_deadlines(copy, i);
        if (from->base.type == TYPE_SORTED_SET)
            shares_names |= forward_names(large_bucket_run(from, i), large_bucket_run(copy, i));
    }
    sequence_copy(&copy->in_order, &from->in_order);
    if (shares_names) follow_names(copy);
    return copy;
}

static int64_t deadline_of(const large_collection *collection, const lookup *found) {
    return collection->by_deadline && found->item ? item_deadline_ms(found->item) : NEVER;
}

static void split_bucket(large_collection *collection) {
    meter *meter = &collection->base.meter;
    buckets_add(&collection->by_name, sizeof(block *), meter);
    size_t from = buckets_parent_of_last(&collection->by_name);
    block *split = *large_bucket(collection, from);
    if (!split) return;

    /* The items that stay are closed up in place, and those that go are gathered, so each half is allocated once. */
    run staying = {split->items}, going = {memory_allocate(NULL, split->bytes)};
    for (const char *item = split->items, *end; item < split->items + split->bytes; item = end) {
        char digits[INTEGER_TEXT_BYTES];
        end = item_end(item, collection->base.type);
        uint64_t hash = hash_of(collection->secret, cell_text(item, digits));
        run *half = buckets_index_of(&collection->by_name, hash) == from ? &staying : &going;
        memmove((char *)half->items + half->bytes, item, (size_t)(end - item));
        half->bytes += (size_t)(end - item);
        half->count++;
    }
    block_append(large_bucket(collection, collection->by_name.count - 1), going, meter);
    memory_free(NULL, (char *)going.items, split->bytes);
    block_splice(large_bucket(collection, from), (spot){.offset = staying.bytes, .bytes = going.bytes}, going.count,
                 NULL, meter);
    field_index_note_moved(collection, from, collection->by_name.count - 1);
}

/* Members that come in the order of a scan, as a snapshot's do, share the low bits of their hashes. They crowd into a
 * few buckets until the table is about as large as the scanned one, so it grows faster meanwhile. */
static void spread_crowded_bucket(large_collection *collection, size_t index) {
    enum { CROWDED_COUNT = 64, SPLITS_AT_ONCE = 64 };
    for (int i = 0; i < SPLITS_AT_ONCE && large_bucket_run(collection, index).count > CROWDED_COUNT; i++)
        split_bucket(collection);
}

static void merge_last_bucket(large_collection *collection) {
    size_t last = collection->by_name.count - 1, into = buckets_parent_of_last(&collection->by_name);
    run moved = large_bucket_run(collection, last);
    if (moved.count && moved.count + large_bucket_run(collection, into).count > MERGED_LIMIT) return;
    block_append(large_bucket(collection, into), moved, &collection->base.meter);
    block_free(*large_bucket(collection, last), &collection->base.meter);
    *large_bucket(collection, last) = NULL;
    field_index_note_moved(collection, last, into);
    buckets_drop_last(&collection->by_name, sizeof(block *), &collection->base.meter);
}

void large_shrink(large_collection *collection) {
    for (size_t tried = 0;
         tried != collection->by_name.count && collection->count < SHRINK_LOAD * (collection->by_name.count - 1);) {
        tried = collection->by_name.count;
        merge_last_bucket(collection);
    }
}

static size_t rank_of(const large_collection *collection, double score, slice name) {
    bound at = bound_at(score, name);
    return sequence_rank(&collection->in_order, &at);
}

static void locate(large_collection *set, double score, slice name, sequence_place *place) {
    bound at = bound_at(score, name);
    sequence_locate(&set->in_order, &at, place);
}

static void remove_from_order(large_collection *collection, const char *item, slice name) {
    if (collection->base.type != TYPE_SORTED_SET) return;
    sequence_place place;
    locate(collection, cell_score(cell_end(item)), name, &place);
    sequence_remove_at(&collection->in_order, &place);
}

/* Whether a new score leaves the item at a place between the same neighbours in its leaf. A leaf's first score is also
 * in the branches above it, so that one does not count. */
static bool keeps_its_place(const sequence_place *place, const member *member) {
    run leaf = place->leaf;
    if (!place->spot.index || place->spot.index + 1 >= leaf.count) return false;
    bound to = bound_at(member->score, member->name);
    const char *item = leaf.items + place->spot.offset;
    if (to.score > cell_score(cell_end(item))) return !item_is_before(item_end(item, leaf.type), &to);
    return item_is_before(leaf.items, &to) && run_seek(leaf, &to).index == place->spot.index;
}

static void put_in_order(large_collection *set, const lookup *found, const member *member, const item *put) {
    sequence_place place;
    if (found->item) {
        locate(set, cell_score(cell_end(found->item)), member->name, &place);
        if (found->spot.bytes == item_size(put) && keeps_its_place(&place, member)) {
            run_splice(place.leaf, (spot){.offset = place.spot.offset, .bytes = found->spot.bytes}, put);
            return;
        }
        sequence_remove_at(&set->in_order, &place);
    }
    locate(set, member->score, member->name, &place);
    sequence_insert_at(&set->in_order, &place, put);
}

/* A member that is there already keeps its name's cell, which may own a string. */
static cell name_cell(large_collection *collection, const lookup *found, slice name) {
    if (!found->item || (uint8_t)*found->item != CELL_OUTSIDE)
        return large_cell_for(collection, name, found->fingerprint);
    return cell_pointing_to(cell_outside_block(found->item), found->fingerprint);
}

put_result large_put(large_collection *collection, const member *member) {
    value_type type = collection->base.type;
    lookup found = large_look_up(collection, member->name);
    if (found.item && item_is_current(found.item, type, member)) return PUT_NOTHING;

    int64_t old_ms = deadline_of(collection, &found), new_ms = type == TYPE_HASH ? member->deadline_ms : NEVER;
    item put = {name_cell(collection, &found, member->name)};
    if (type == TYPE_HASH) {
        put.second = value_cell(collection, member);
        cell_add_deadline(&put.second, new_ms);
        if (found.item) cell_release(cell_end(found.item), &collection->base.meter);
    } else if (type == TYPE_SORTED_SET) {
        put.second = cell_of_score(member->score);
        put_in_order(collection, &found, member, &put);
    }
    block_splice(found.bucket, found.spot, found.item != NULL, &put, &collection->base.meter);
    if (old_ms != new_ms) field_index_replace(collection, found.index, old_ms, new_ms);
    if (found.item) return PUT_REPLACED;
    if (++collection->count > GROW_LOAD * collection->by_name.count) split_bucket(collection);
    spread_crowded_bucket(collection, found.index);
    return PUT_ADDED;
}

void large_set_deadline(large_collection *hash, slice name, int64_t deadline_ms) {
    lookup found = large_look_up(hash, name);
    int64_t old_ms = deadline_of(hash, &found);
    if (old_ms == deadline_ms) return;
    item prefix = item_of_deadline(deadline_ms);
    block_splice(found.bucket, run_deadline_spot(large_bucket_run(hash, found.index), found.spot), 1, &prefix,
                 &hash->base.meter);
    field_index_replace(hash, found.index, old_ms, deadline_ms);
}

static void remove_from_bucket(large_collection *collection, const lookup *found) {
    int64_t old_ms = deadline_of(collection, found);
    run_release((run){found->item, found->spot.bytes}, &collection->base.meter);
    block_splice(found->bucket, found->spot, 1, NULL, &collection->base.meter);
    if (old_ms != NEVER) field_index_replace(collection, found->index, old_ms, NEVER);
    if (--collection->count < SHRINK_LOAD * (collection->by_name.count - 1)) merge_last_bucket(collection);
}

void large_remove(large_collection *collection, const lookup *found, slice name) {
    remove_from_order(collection, found->item, name);
    remove_from_bucket(collection, found);
}

/* Removes the members from a position on from their buckets, but at most a batch, whose cache misses overlap. Returns
 * how many. Their leaves are left pointing to freed strings. */
static size_t remove_names_at(large_collection *set, size_t position, size_t count) {
    enum { BATCH = 16 };
    slice names[BATCH];
    char digits[BATCH][INTEGER_TEXT_BYTES];
    uint64_t hashes[BATCH];
    run leaf = sequence_leaf(&set->in_order, &position, 0);
    const char *item = leaf.items + run_span(leaf, position, 0).offset;
    count = MIN(MIN(count, BATCH), leaf.count - position);
    for (size_t i = 0; i < count; i++, item = item_end(item, leaf.type)) {
        hashes[i] = hash_of(set->secret, names[i] = cell_text(item, digits[i]));
        memory_prefetch(*large_bucket(set, buckets_index_of(&set->by_name, hashes[i])));
    }
    for (size_t i = 0; i < count; i++) {
        lookup found = look_up_hashed(set, names[i], hashes[i]);
        remove_from_bucket(set, &found);
    }
    return count;
}

void large_insert(large_collection *collection, size_t position, slice element) {
    sequence_insert(&collection->in_order, position, &(item){large_cell_for(collection, element, 0)});
    collection->count++;
}

/* The elements are packed until they fill the leaf at that end. The one that does not fit starts the next leaf. */
void large_push(large_collection *list, const slice *elements, size_t count, bool is_right) {
    char packed[LIST_LEAF_BYTES];
    sequence *order = &list->in_order;
    list->count += count;
    while (count) {
        run leaf = sequence_end_leaf(order, is_right), added = {is_right ? packed : packed + sizeof packed};
        cell next;
        for (; count; elements++, count--, added.count++) {
            next = large_cell_for(list, *elements, 0);
            size_t size = cell_size(&next);
            if (!sequence_leaf_fits(order, leaf.count + added.count + 1, leaf.bytes + added.bytes + size)) break;
            if (!is_right) added.items -= size;
            cell_write((char *)added.items + (is_right ? added.bytes : 0), &next);
            added.bytes += size;
        }
        if (added.count) sequence_insert_run(order, is_right ? order->root.count : 0, added);
        if (!count) return;
        sequence_insert(order, is_right ? order->root.count : 0, &(item){next});
        elements++, count--;
    }
}

void large_remove_range(large_collection *collection, size_t position, size_t count, const block_keeper *keeper) {
    if (collection->base.type == TYPE_LIST)
        collection->count -= count;
    else if (count > 1 && count >= collection->count / SWEEP_SHARE)
        sweep_ranks(collection, position, count);
    else
        for (size_t done = 0; done < count;) done += remove_names_at(collection, position + done, count - done);
    sequence_remove(&collection->in_order, position, count, keeper);
}

large_value *large_collection_move(large_value *value, mover *mover) {
    large_collection *collection = memory_move(mover, value, sizeof *collection);
    collection->in_order.meter = &collection->base.meter;
    field_index_move(collection, mover);
    if (collection->compressed)
        collection->compressed = memory_move(mover, collection->compressed, sizeof *collection->compressed);
    return &collection->base;
}

/* A leaf points to the same string, and must be found before the move, since the search reads the string through it. */
static void relocate_scored_name(large_collection *collection, char *item) {
    char digits[INTEGER_TEXT_BYTES];
    size_t index = rank_of(collection, cell_score(cell_end(item)), cell_text(item, digits));
    run leaf = sequence_leaf(&collection->in_order, &index, 0);
    cell_relocate(item);
    memcpy((char *)leaf.items + run_span(leaf, index, 0).offset, item, OUTSIDE_CELL_BYTES);
}

static void move_bucket(large_collection *collection, size_t index, mover *mover) {
    bool shares_strings = collection->base.type == TYPE_SORTED_SET;
    buckets_move(&collection->by_name, index, sizeof(block *), mover);
    field_index_move_bucket(collection, index, mover);
    *large_bucket(collection, index) = block_move(*large_bucket(collection, index), !shares_strings, mover);
    if (!shares_strings) return;
    run members = large_bucket_run(collection, index);
    for (const char *item = members.items; item < members.items + members.bytes; item = item_end(item, members.type))
        if (mover_wants(mover, cell_outside_block(item))) relocate_scored_name(collection, (char *)item);
}

bool large_move_part(large_value *value, value_cursor *cursor, mover *mover) {
    large_collection *collection = (large_collection *)value;
    if (cursor->part < collection->by_name.count)
        move_bucket(collection, cursor->part++, mover);
    else if (cursor->position < collection->in_order.root.count)
        cursor->position = sequence_move_leaf(&collection->in_order, cursor->position, mover);
    else
        return false;
    return true;
}
