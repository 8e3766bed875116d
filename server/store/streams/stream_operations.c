/* The stream type's table of operations.
 *
 * Snapshots, the records of a copy, and defragmenting all go through a stream's parts in one order: its nodes from the
 * newest to the oldest, and then each group with its consumers and its pending entries. The receiver of a snapshot so
 * holds the end of the stream, and can apply each live record at once. However fast entries are added, none adds to
 * what is left to send. */
#include "server/store/streams/records.h"

enum { DEFRAGMENTED_PARTS = 32 };

/* Moving a consumer means mending each of its pending entries, so one with more than this stays where it is. */
enum { MOVABLE_PENDING = 64 };

/* The kind of part that a cursor has last passed. */
typedef enum part_kind { AT_START, AT_NODE, AT_GROUP, AT_CONSUMER, AT_PENDING, AT_END } part_kind;

typedef struct part {
    part_kind kind;
    consumer_group *group; /* of any part but a node */
    void *item;            /* in its tree */
} part;

/* A cursor's position is the key of a node or a group. Its inner position is that of a consumer or a pending entry. */
static part find_next_part(const stream *stream, const value_cursor *cursor) {
    stream_id key = stream_id_of(cursor->position, cursor->subposition);
    stream_id inner_key = stream_id_of(cursor->inner_position, cursor->inner_subposition);
    void *item;
    if (cursor->part <= AT_NODE) {
        item = cursor->part == AT_START ? id_tree_last(&stream->nodes) : id_tree_before(&stream->nodes, key);
        if (item) return (part){AT_NODE, NULL, item};
        item = id_tree_first(&stream->groups);
        return (part){item ? AT_GROUP : AT_END, named_in(item), item};
    }
    consumer_group *group = named_in(id_tree_find(&stream->groups, key));
    if (group && cursor->part != AT_PENDING) {
        item = id_tree_at_or_after(&group->consumers, cursor->part == AT_GROUP ? 0 : inner_key + 1);
        if (item) return (part){AT_CONSUMER, group, item};
    }
    if (group) {
        item = cursor->part == AT_PENDING ? id_tree_after(&group->pending, inner_key) : id_tree_first(&group->pending);
        if (item) return (part){AT_PENDING, group, item};
    }
    item = id_tree_after(&stream->groups, key);
    return (part){item ? AT_GROUP : AT_END, named_in(item), item};
}

static bool next_part(const stream *stream, value_cursor *cursor, part *next) {
    *next = find_next_part(stream, cursor);
    if (next->kind == AT_END) return false;
    stream_id inner_key = *(const stream_id *)next->item, key = next->group ? next->group->named.key : inner_key;
    *cursor = (value_cursor){next->kind, stream_id_ms(key), stream_id_sequence(key), stream_id_ms(inner_key),
                             stream_id_sequence(inner_key)};
    return true;
}

static record part_record(const part *part, name_form form, record_space *space) {
    switch (part->kind) {
    case AT_NODE: return node_record(part->item);
    case AT_GROUP: return group_record(part->group, space);
    case AT_CONSUMER: return consumer_record(part->group, named_in(part->item), form);
    default: return pending_record(part->group, part->item, form, space);
    }
}

static const char *encoding(const entry *entry) {
    (void)entry;
    return "stream";
}

static entry *entry_for(const key_ref *ref, stream *held, int64_t deadline_ms) {
    entry *created = keyspace_new_entry(ref->keyspace, ref->key, TYPE_STREAM, deadline_ms, LARGE_VALUE);
    memcpy(entry_payload(created), &held, sizeof(stream *));
    return created;
}

static entry *create(const key_ref *ref, value_type type, int64_t deadline_ms) {
    (void)type;
    return entry_for(ref, stream_create(ref->store->host.secret), deadline_ms);
}

static bool apply(key_ref *ref, const record *record, bool is_loading) {
    bool is_about_a_group =
        (record->kind >= RECORD_GROUP_PUT && record->kind <= RECORD_PENDING_REMOVE) || has_short_names(record);
    return (is_about_a_group ? apply_to_groups : apply_to_entries)(ref, record, is_loading);
}

static void copy_node(void *item, void *context, meter *meter) {
    (void)context;
    ((node_item *)item)->node = stream_node_copy(((node_item *)item)->node, meter);
}

static void record_parts(const key_ref *ref) {
    value_cursor cursor = {0};
    record_space space;
    for (part each; next_part(stream_of(ref->entry), &cursor, &each);) {
        const consumer *owner = each.kind == AT_PENDING ? ((const pending_entry *)each.item)->consumer : NULL;
        name_form form = each.kind >= AT_CONSUMER ? journal_name_form(ref, each.group, owner) : FULL_NAMES;
        record rebuilding = part_record(&each, form, &space);
        journal_write(&ref->store->journal, edit_about(ref, &rebuilding));
    }
}

/* The parts need no undo steps, since undoing the Create drops them all. */
void store_put_stream(key_ref *ref, stream *built, int64_t deadline_ms) {
    edit_install(ref, entry_for(ref, built, deadline_ms));
    edit_record(ref, &(record){RECORD_CREATE, .number = deadline_ms, .count = TYPE_STREAM});
    store_set_stream_counters(ref, built->counters);
    if (ref->store->journal.records) record_parts(ref);
}

static void copy(const entry *from, key_ref *to) {
    const stream *source = stream_of(from);
    stream *copied = stream_create(source->secret);
    copied->length = source->length;
    copied->counters = source->counters;
    copied->nodes = source->nodes;
    id_tree_unshare(&copied->nodes, copy_node, NULL, &copied->base.meter);
    stream_copy_groups(source, copied);
    store_put_stream(to, copied, entry_deadline_ms(from));
}

static void release_node(void *item, meter *meter) { stream_node_free(((node_item *)item)->node, meter); }

static void free_stream(large_value *value) {
    stream *stream = (struct stream *)value;
    id_tree_clear(&stream->nodes, release_node, &value->meter);
    stream_free_groups(stream);
    memory_free(&value->meter, stream, sizeof *stream);
}

static large_value *defragment(large_value *value, mover *mover) { return memory_move(mover, value, sizeof(stream)); }

static void defragment_consumer(consumer_group *group, named_item *item, mover *mover) {
    consumer *consumer = named_in(item);
    if (consumer->pending.count > MOVABLE_PENDING || !mover_wants(mover, consumer)) return;
    consumer = memory_relocate(consumer, named_bytes(item->named));
    item->named = &consumer->named;
    for (const stream_id *id = id_tree_first(&consumer->pending); id; id = id_tree_after(&consumer->pending, *id))
        ((pending_entry *)id_tree_find(&group->pending, *id))->consumer = consumer;
}

static void defragment_one(stream *stream, const part *part, mover *mover) {
    stream_id key = *(const stream_id *)part->item;
    if (part->kind == AT_NODE) {
        node_item *item = id_tree_defragment(&stream->nodes, key, mover);
        item->node = memory_move(mover, item->node, item->node->block_bytes);
    } else if (part->kind == AT_GROUP) {
        named_item *item = id_tree_defragment(&stream->groups, key, mover);
        item->named = memory_move(mover, item->named, named_bytes(item->named));
    } else if (part->kind == AT_CONSUMER) {
        defragment_consumer(part->group, id_tree_defragment(&part->group->consumers, key, mover), mover);
    } else {
        const pending_entry *pending = id_tree_defragment(&part->group->pending, key, mover);
        id_tree_defragment(&pending->consumer->pending, key, mover);
    }
}

static bool defragment_part(large_value *value, value_cursor *cursor, mover *mover) {
    stream *stream = (struct stream *)value;
    size_t count = 0;
    for (part each; count < DEFRAGMENTED_PARTS && next_part(stream, cursor, &each); count++)
        defragment_one(stream, &each, mover);
    return count;
}

static bool append_piece(const piece_writer *writer, transfer *transfer) {
    const stream *stream = stream_of(writer->entry);
    record_space space;
    if (!transfer->has_begun) {
        piece_append_create(writer);
        piece_append(writer, counters_record(&stream->counters, &space));
    }
    for (part each; next_part(stream, &transfer->cursor, &each);) {
        piece_append(writer, part_record(&each, FULL_NAMES, &space));
        if (piece_is_full(writer)) return false;
    }
    return true;
}

const type_operations stream_operations = {
    .name = "stream",
    .encoding = encoding,
    .create = create,
    .copy = copy,
    .free = free_stream,
    .defragment = defragment,
    .defragment_part = defragment_part,
    .append_piece = append_piece,
    .apply = apply,
};
