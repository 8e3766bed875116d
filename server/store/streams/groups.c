#include "server/store/streams/groups.h"

#include <openssl/sha.h>
#include <stdlib.h>

static slice shorten(slice name, char space[static SHORT_NAME_BYTES]) {
    if (name.length < SHORT_NAME_BYTES) return name;
    char *digest = slice_copy(space, slice_first(name, SHORT_NAME_BYTES - SHA256_DIGEST_LENGTH));
    SHA256((const unsigned char *)name.data, name.length, (unsigned char *)digest);
    return (slice){space, SHORT_NAME_BYTES};
}

/* A key is the short name's hash, and then a number that tells apart names with the same hash. */
void *find_by_short_name(const stream *stream, const id_tree *tree, slice short_name) {
    uint64_t hash = hash_of(stream->secret, short_name);
    const named_item *item = id_tree_at_or_after(tree, stream_id_of(hash, 0));
    for (; item && stream_id_ms(item->key) == hash; item = id_tree_after(tree, item->key))
        if (slice_equals(short_name_of(item->named), short_name)) return item->named;
    return NULL;
}

static void *find_named(const stream *stream, const id_tree *tree, slice name) {
    char space[SHORT_NAME_BYTES];
    return find_by_short_name(stream, tree, shorten(name, space));
}

static void *add_named(stream *stream, id_tree *tree, slice name, size_t struct_bytes) {
    char space[SHORT_NAME_BYTES];
    slice short_name = shorten(name, space);
    named head = {stream_id_of(hash_of(stream->secret, short_name), 0), (uint32_t)struct_bytes, (uint32_t)name.length};
    while (id_tree_find(tree, head.key)) head.key++;
    named *added = memory_allocate_zeroed(&stream->base.meter, named_bytes(&head));
    *added = head;
    char *end = slice_copy((char *)added + struct_bytes, name);
    if (has_long_name(added)) slice_copy(end, short_name);
    return ((named_item *)id_tree_insert(tree, head.key, &stream->base.meter))->named = added;
}

consumer_group *stream_find_group(const stream *stream, slice name) {
    return stream ? find_named(stream, &stream->groups, name) : NULL;
}

consumer *group_find_consumer(const stream *stream, const consumer_group *group, slice name) {
    return find_named(stream, &group->consumers, name);
}

consumer_group *stream_add_group(stream *stream, slice name) {
    consumer_group *added = add_named(stream, &stream->groups, name, sizeof *added);
    added->pending.item_bytes = sizeof(pending_entry);
    added->consumers.item_bytes = sizeof(named_item);
    return added;
}

consumer *group_add_consumer(stream *stream, consumer_group *group, slice name) {
    consumer *added = add_named(stream, &group->consumers, name, sizeof *added);
    added->pending.item_bytes = sizeof(stream_id);
    return added;
}

pending_entry *group_put_pending(stream *stream, consumer_group *group, pending_entry *old, pending_entry pending) {
    meter *meter = &stream->base.meter;
    if (!old || old->consumer != pending.consumer) {
        if (old) id_tree_remove(&old->consumer->pending, pending.id, meter);
        id_tree_insert(&pending.consumer->pending, pending.id, meter);
    }
    pending_entry *item = old ? old : id_tree_insert(&group->pending, pending.id, meter);
    *item = pending;
    return item;
}

static void *copy_named(named_item *item, meter *meter) {
    size_t bytes = named_bytes(item->named);
    return item->named = memcpy(memory_allocate(meter, bytes), item->named, bytes);
}

static void copy_consumer(void *item, void *context, meter *meter) {
    (void)context;
    consumer *copy = copy_named(item, meter);
    id_tree_unshare(&copy->pending, NULL, NULL, meter);
}

static void point_to_copied_consumer(void *item, void *consumers, meter *meter) {
    (void)meter;
    pending_entry *pending = item;
    pending->consumer = named_in(id_tree_find(consumers, pending->consumer->named.key));
}

static void copy_group(void *item, void *context, meter *meter) {
    (void)context;
    consumer_group *copy = copy_named(item, meter);
    id_tree_unshare(&copy->consumers, copy_consumer, NULL, meter);
    id_tree_unshare(&copy->pending, point_to_copied_consumer, &copy->consumers, meter);
}

void stream_copy_groups(const stream *from, stream *to) {
    to->groups = from->groups;
    id_tree_unshare(&to->groups, copy_group, NULL, &to->base.meter);
}

static void release_consumer(void *item, meter *meter) {
    consumer *consumer = named_in(item);
    id_tree_clear(&consumer->pending, NULL, meter);
    memory_free(meter, consumer, named_bytes(&consumer->named));
}

static void release_group(void *item, meter *meter) {
    consumer_group *group = named_in(item);
    id_tree_clear(&group->pending, NULL, meter);
    id_tree_clear(&group->consumers, release_consumer, meter);
    memory_free(meter, group, named_bytes(&group->named));
}

static void drop_named(stream *stream, id_tree *tree, stream_id key, item_releaser *release) {
    release(id_tree_find(tree, key), &stream->base.meter);
    id_tree_remove(tree, key, &stream->base.meter);
}

void stream_drop_group(stream *stream, consumer_group *group) {
    drop_named(stream, &stream->groups, group->named.key, release_group);
}

void group_drop_consumer(stream *stream, consumer_group *group, consumer *consumer) {
    drop_named(stream, &group->consumers, consumer->named.key, release_consumer);
}

void stream_free_groups(stream *stream) { id_tree_clear(&stream->groups, release_group, &stream->base.meter); }

static int compare_names(const void *one, const void *other) {
    return slice_compare(name_of(*(void *const *)one), name_of(*(void *const *)other));
}

void sort_by_name(const id_tree *tree, buffer *sorted) {
    id_walker walker;
    for (const named_item *item = id_walker_start(&walker, tree, 0); item; item = id_walker_next(&walker))
        *BUFFER_PUSH(sorted, void *) = item->named;
    if (tree->count) qsort(sorted->data, tree->count, sizeof(void *), compare_names);
}

/* Whether an entry from this ID on may have been deleted, so that counting from there would be wrong. */
static bool has_gap_from(const stream *stream, stream_id id) {
    stream_id deleted_id = stream->counters.greatest_deleted_id;
    return stream->length && deleted_id && id <= deleted_id;
}

int64_t stream_count_up_to(const stream *stream, stream_id first_id, stream_id id) {
    const stream_counters *counters = &stream->counters;
    if (!counters->added) return 0;
    if (id > counters->last_id) return UNKNOWN_COUNT;
    if (!stream->length) return counters->added;
    if (id && id < counters->greatest_deleted_id) return UNKNOWN_COUNT;
    if (id == counters->last_id) return counters->added;
    if (id > first_id || has_gap_from(stream, first_id)) return UNKNOWN_COUNT;
    return MAX(counters->added - (int64_t)stream->length + (id == first_id), UNKNOWN_COUNT);
}

group_position group_advance(const stream *stream, stream_id first_id, group_position position, stream_id id) {
    bool can_count = position.entries_read != UNKNOWN_COUNT && position.last_id >= first_id &&
                     !has_gap_from(stream, position.last_id);
    return (group_position){id, can_count ? saturating_add(position.entries_read, 1)
                                          : stream_count_up_to(stream, first_id, id)};
}

bool group_lag(const stream *stream, const consumer_group *group, int64_t *lag) {
    stream_id first_id = stream_first_id(stream), last_read_id = group->position.last_id;
    *lag = (int64_t)stream->length;
    if (!stream->length || (last_read_id < first_id && !has_gap_from(stream, first_id))) return true;
    int64_t read = group->position.entries_read;
    if (read == UNKNOWN_COUNT || has_gap_from(stream, last_read_id))
        read = stream_count_up_to(stream, first_id, last_read_id);
    if (read != UNKNOWN_COUNT) *lag = stream->counters.added - read;
    return read != UNKNOWN_COUNT;
}
