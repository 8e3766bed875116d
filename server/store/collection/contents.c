#include "server/store/collection/contents.h"

#include "server/store/collection.h"

entry *contents_create(const place *place, value_type type, int64_t deadline_ms) {
    entry *created = keyspace_new_entry(place->keyspace, place->key, type, deadline_ms, sizeof(small_count));
    memset(entry_payload(created), 0, sizeof(small_count));
    return created;
}

static void splice_small(place *place, spot spot, size_t removed, const item *item) {
    run old = small_run(place->entry);
    small_count count = (small_count)(old.count - removed + (item != NULL));
    size_t length = place->entry->value_length - spot.bytes + item_size(item);
    if (item_size(item) > spot.bytes)
        place->entry = keyspace_resize(place->keyspace, place->entry, place->hash, length);
    memcpy(entry_payload(place->entry), &count, sizeof count);
    run_splice((run){entry_payload(place->entry) + sizeof count, old.bytes}, spot, item);
    if (item_size(item) < spot.bytes)
        place->entry = keyspace_resize(place->keyspace, place->entry, place->hash, length);
}

/* Hashes and sets of integers stay small for longer: they gain the most from it, and Redis's users count on that. */
static bool stays_small(const entry *collection, spot replaced, const item *item) {
    bool is_dense = collection->type == TYPE_HASH ||
                    (collection->type == TYPE_SET && cell_is_integer((const char *)item->name.head));
    return (replaced.bytes || small_run(collection).count < (is_dense ? RUN_LIMIT : RUN_LIMIT / 4)) &&
           collection->value_length - replaced.bytes + item_size(item) < LARGE_VALUE;
}

static void enlarge(place *place) {
    run members = small_run(place->entry);
    large_collection *large = large_collection_create(members.type, place->store->host.secret);
    member each;
    for (const char *item = members.items; large->count < members.count;) {
        item = item_read(item, members.type, &each);
        if (members.type == TYPE_LIST)
            large_insert(large, large->count, each.name);
        else
            large_put(large, &each);
    }
    place->entry = keyspace_enlarge(place->keyspace, place->entry, place->hash, &large->base);
}

/* A small set keeps its integers in order, as Redis does. */
static spot spot_for_integer(run members, int64_t integer) {
    const char *item = members.items;
    size_t index = 0;
    for (; index < members.count && !(cell_is_integer(item) && cell_integer(item) > integer); index++)
        item = cell_end(item);
    return (spot){index, (size_t)(item - members.items)};
}

static void put_small(place *place, spot found, const item *put, const member *member) {
    value_type type = place->entry->type;
    if (type == TYPE_SORTED_SET) {
        bound at = bound_at(member->score, member->name);
        if (found.bytes) splice_small(place, found, 1, NULL);
        found = run_seek(small_run(place->entry), &at);
    } else if (type == TYPE_SET && !found.bytes && cell_is_integer((const char *)put->name.head)) {
        found = spot_for_integer(small_run(place->entry), cell_integer((const char *)put->name.head));
    }
    splice_small(place, found, found.bytes != 0, put);
}

put_result contents_put(place *place, const member *member, member_saver *save) {
    struct member old;
    if (!large_of(place->entry)) {
        item put = {cell_of_text(member->name)};
        if (place->entry->type == TYPE_HASH) put.second = cell_of_text(member->value);
        if (place->entry->type == TYPE_SORTED_SET) put.second = cell_of_score(member->score);
        run members = small_run(place->entry);
        spot found = run_find(members, member->name, 0);
        if (found.bytes && item_is_current(members.items + found.offset, members.type, member)) return PUT_NOTHING;
        if (stays_small(place->entry, found, &put)) {
            if (save && found.bytes) item_read(members.items + found.offset, members.type, &old);
            if (save) save(place, member->name, found.bytes ? &old : NULL);
            put_small(place, found, &put, member);
            return found.bytes ? PUT_REPLACED : PUT_ADDED;
        }
        enlarge(place);
    }
    if (save) save(place, member->name, collection_find(place->entry, member->name, &old) ? &old : NULL);
    return large_put(large_of(place->entry), member);
}

bool contents_remove(place *place, slice name) {
    if (large_of(place->entry)) return large_remove(large_of(place->entry), name);
    spot found = run_find(small_run(place->entry), name, 0);
    if (found.bytes) splice_small(place, found, 1, NULL);
    return found.bytes;
}

void contents_insert(place *place, size_t position, slice element) {
    if (!large_of(place->entry)) {
        item inserted = {cell_of_text(element)};
        if (stays_small(place->entry, (spot){0}, &inserted)) {
            splice_small(place, run_span(small_run(place->entry), position, 0), 0, &inserted);
            return;
        }
        enlarge(place);
    }
    large_insert(large_of(place->entry), position, element);
}

void contents_remove_range(place *place, size_t position, size_t count) {
    if (large_of(place->entry))
        large_remove_range(large_of(place->entry), position, count);
    else
        splice_small(place, run_span(small_run(place->entry), position, count), count, NULL);
}
