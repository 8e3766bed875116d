#include "server/store/types/contents.h"

#include "server/store/types/collection.h"

entry *contents_create(const key_ref *ref, value_type type, int64_t deadline_ms) {
    entry *created = keyspace_new_entry(ref->keyspace, ref->key, type, deadline_ms, sizeof(small_count));
    memset(entry_payload(created), 0, sizeof(small_count));
    return created;
}

static void splice_small(key_ref *ref, spot spot, size_t removed, const item *item) {
    run old = small_run(ref->entry);
    small_count count = (small_count)(old.count - removed + (item != NULL));
    size_t length = ref->entry->value_length - spot.bytes + item_size(item);
    if (item_size(item) > spot.bytes) ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, length);
    memcpy(entry_payload(ref->entry), &count, sizeof count);
    run_splice((run){entry_payload(ref->entry) + sizeof count, old.bytes}, spot, item);
    if (item_size(item) < spot.bytes) ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, length);
}

/* Hashes and sets of integers stay small for longer: they gain the most from it, and Redis's users count on that. */
static bool stays_small(const entry *collection, spot replaced, const item *item) {
    bool is_dense = collection->type == TYPE_HASH ||
                    (collection->type == TYPE_SET && cell_is_integer((const char *)item->name.head));
    return (replaced.bytes || small_run(collection).count < (is_dense ? RUN_LIMIT : RUN_LIMIT / 4)) &&
           collection->value_length - replaced.bytes + item_size(item) < LARGE_VALUE;
}

static void enlarge(key_ref *ref) {
    run members = small_run(ref->entry);
    large_collection *large = large_collection_create(members.type, ref->store->host.secret);
    member each;
    for (const char *item = members.items; large->count < members.count;) {
        item = item_read(item, members.type, &each);
        if (members.type == TYPE_LIST)
            large_insert(large, large->count, each.name);
        else
            large_put(large, &each);
    }
    ref->entry = keyspace_enlarge(ref->keyspace, ref->entry, ref->hash, &large->base);
}

/* A small set keeps its integers in order, as Redis does. */
static spot spot_for_integer(run members, int64_t integer) {
    const char *item = members.items;
    size_t index = 0;
    for (; index < members.count && !(cell_is_integer(item) && cell_integer(item) > integer); index++)
        item = cell_end(item);
    return (spot){index, (size_t)(item - members.items)};
}

static void put_small(key_ref *ref, spot found, const item *put, const member *member) {
    value_type type = ref->entry->type;
    if (type == TYPE_SORTED_SET) {
        bound at = bound_at(member->score, member->name);
        if (found.bytes) splice_small(ref, found, 1, NULL);
        found = run_seek(small_run(ref->entry), &at);
    } else if (type == TYPE_SET && !found.bytes && cell_is_integer((const char *)put->name.head)) {
        found = spot_for_integer(small_run(ref->entry), cell_integer((const char *)put->name.head));
    }
    splice_small(ref, found, found.bytes != 0, put);
}

put_result contents_put(key_ref *ref, const member *member, member_saver *save) {
    struct member old;
    if (!large_of(ref->entry)) {
        item put = {cell_of_text(member->name)};
        if (ref->entry->type == TYPE_HASH) put.second = cell_of_text(member->value);
        if (ref->entry->type == TYPE_SORTED_SET) put.second = cell_of_score(member->score);
        run members = small_run(ref->entry);
        spot found = run_find(members, member->name, 0);
        if (found.bytes && item_is_current(members.items + found.offset, members.type, member)) return PUT_NOTHING;
        if (stays_small(ref->entry, found, &put)) {
            if (save && found.bytes) item_read(members.items + found.offset, members.type, &old);
            if (save) save(ref, member->name, found.bytes ? &old : NULL);
            put_small(ref, found, &put, member);
            return found.bytes ? PUT_REPLACED : PUT_ADDED;
        }
        enlarge(ref);
    }
    if (save) save(ref, member->name, collection_find(ref->entry, member->name, &old) ? &old : NULL);
    return large_put(large_of(ref->entry), member);
}

bool contents_remove(key_ref *ref, slice name) {
    if (large_of(ref->entry)) return large_remove(large_of(ref->entry), name);
    spot found = run_find(small_run(ref->entry), name, 0);
    if (found.bytes) splice_small(ref, found, 1, NULL);
    return found.bytes;
}

void contents_insert(key_ref *ref, size_t position, slice element) {
    if (!large_of(ref->entry)) {
        item inserted = {cell_of_text(element)};
        if (stays_small(ref->entry, (spot){0}, &inserted)) {
            splice_small(ref, run_span(small_run(ref->entry), position, 0), 0, &inserted);
            return;
        }
        enlarge(ref);
    }
    large_insert(large_of(ref->entry), position, element);
}

void contents_remove_range(key_ref *ref, size_t position, size_t count) {
    if (large_of(ref->entry))
        large_remove_range(large_of(ref->entry), position, count);
    else
        splice_small(ref, run_span(small_run(ref->entry), position, count), count, NULL);
}
