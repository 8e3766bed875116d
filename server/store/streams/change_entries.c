/* The changes to a stream's entries and counters. */
#include "server/store/streams/records.h"

#define BYTES_OF(object) ((slice){(const char *)&(object), sizeof(object)})

static stream *saved_stream(store *store, const record *saved) {
    return stream_of(store_locate(store, saved->database, saved->key).entry);
}

static void undo_counters(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    slice_copy((char *)&saved_stream(store, saved)->counters, saved->value);
}

static void save_counters(const key_ref *ref, const stream *stream) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    edit_save(ref, undo_counters, &(record){.value = BYTES_OF(stream->counters)});
}

/* Returns the node, which the stream's meter then no longer counts. */
static stream_node *detach_node(stream *stream, const node_item *item) {
    stream_node *node = item->node;
    id_tree_remove(&stream->nodes, item->base, &stream->base.meter);
    stream->length -= node->count;
    meter_subtract(&stream->base.meter, memory_footprint(node->block_bytes));
    return node;
}

static void undo_new_node(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    stream *stream = saved_stream(store, saved);
    stream_node_free(detach_node(stream, id_tree_find(&stream->nodes, id_of_record(saved))), NULL);
}

static void add_node(const key_ref *ref, stream *stream, stream_id base, stream_node *node) {
    EDIT_PREPARE(ref, CHANGE_STREAM_NODE, .id = base);
    record saved = record_with_id(RECORD_STREAM_NODE, base, SLICE(""), SLICE(""));
    edit_save(ref, undo_new_node, &saved);
    stream_insert_node(stream, base, node);
}

static void undo_drop_node(store *store, const record *saved, void *object, bool rolling_back) {
    stream_node *node = object;
    if (!rolling_back) {
        stream_node_free(node, NULL);
        return;
    }
    stream *stream = saved_stream(store, saved);
    meter_add(&stream->base.meter, memory_footprint(node->block_bytes));
    stream_insert_node(stream, id_of_record(saved), node);
}

static void drop_node(const key_ref *ref, stream *stream, const node_item *item) {
    EDIT_PREPARE(ref, CHANGE_STREAM_NODE, .id = item->base);
    record saved = record_with_id(RECORD_STREAM_NODE, item->base, SLICE(""), SLICE(""));
    stream_node *node = detach_node(stream, item);
    if (edit_is_undoable(ref))
        journal_save(&ref->store->journal, undo_drop_node, edit_about(ref, &saved), node,
                     memory_footprint(node->block_bytes));
    else
        stream_node_free(node, NULL);
}

/* The saved value is the node's header. The member, if there is one, is the offset of an entry that was deleted. */
static void undo_in_node(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    stream *stream = saved_stream(store, saved);
    stream_node *node = ((node_item *)id_tree_find(&stream->nodes, id_of_record(saved)))->node;
    uint32_t block_bytes = node->block_bytes;
    stream->length -= node->count;
    slice_copy((char *)node, saved->value);
    stream->length += node->count;
    node->block_bytes = block_bytes;
    stream->pending_span.end = 0;
    if (!saved->member.length) return;
    size_t offset = 0;
    slice_copy((char *)&offset, saved->member);
    node->bytes[offset] &= ~ENTRY_IS_DELETED;
}

static void save_node(const key_ref *ref, const node_item *item, slice deleted_offset) {
    EDIT_PREPARE(ref, CHANGE_STREAM_NODE, .id = item->base);
    if (!edit_is_undoable(ref)) return;
    record saved = record_with_id(RECORD_STREAM_NODE, item->base, deleted_offset, BYTES_OF(*item->node));
    edit_save(ref, undo_in_node, &saved);
}

void store_add_stream_entry(key_ref *ref, const stream_entry *entry) {
    stream *stream = stream_of(ref->entry);
    const store_options *options = ref->store->host.options;
    node_limits limits = {options->stream_node_entries, options->stream_node_bytes};
    node_item *last = id_tree_last(&stream->nodes);
    save_counters(ref, stream);
    if (last) save_node(ref, last, SLICE(""));
    if (last && stream_node_append(last, entry, limits, &stream->base.meter))
        stream->length++;
    else
        add_node(ref, stream, entry->id, stream_node_create(entry, last, &stream->base.meter));
    stream->pending_span.end = MIN(stream->pending_span.end, entry->id);
    stream->counters.last_id = entry->id;
    stream->counters.added = saturating_add(stream->counters.added, 1);
    record added = record_with_id(RECORD_STREAM_ADD, entry->id, entry->fields.names, entry->fields.values);
    edit_record_labelled(ref, &added);
}

/* Moves the start of a node past the entries that are deleted or do not exceed `through`. */
static void trim_node(stream *stream, const node_item *item, stream_id through) {
    stream_node *node = item->node;
    for (slice rest = node_entries_from(node, node->start); rest.length;) {
        bool is_deleted = entry_at_is_deleted(rest.data);
        stream_entry each;
        node_take_id(&rest, item->base, &each);
        if (!is_deleted && each.id > through) return;
        node->start = node->end - (uint32_t)rest.length;
        node->count -= !is_deleted;
        stream->length -= !is_deleted;
    }
}

static void record_removal(key_ref *ref, record_kind kind, stream_id id) {
    record removal = record_with_id(kind, id, SLICE(""), SLICE(""));
    edit_record_labelled(ref, &removal);
    ref->store->journal.removals++;
}

static void note_deleted(const key_ref *ref, stream *stream, stream_id id) {
    save_counters(ref, stream);
    stream->counters.greatest_deleted_id = MAX(stream->counters.greatest_deleted_id, id);
}

bool store_remove_stream_entry(key_ref *ref, stream_id id, bool is_trimmed) {
    stream *stream = stream_of(ref->entry);
    const node_item *item = id_tree_at_or_before(&stream->nodes, id);
    if (!item) return false;
    stream_node *node = item->node;
    size_t offset = stream_node_seek(item, id);
    slice rest = node_entries_from(node, offset);
    stream_entry found;
    if (!node_take_id(&rest, item->base, &found) || found.id != id) return false;
    if (node->count == 1) {
        drop_node(ref, stream, item);
    } else {
        save_node(ref, item, BYTES_OF(offset));
        node->bytes[offset] |= ENTRY_IS_DELETED;
        node->count--;
        stream->length--;
        trim_node(stream, item, 0);
    }
    if (!is_trimmed) note_deleted(ref, stream, id);
    record_removal(ref, is_trimmed ? RECORD_STREAM_REMOVE : RECORD_STREAM_DELETE, id);
    return true;
}

void store_trim_stream(key_ref *ref, stream_id through) {
    stream *stream = stream_of(ref->entry);
    for (const node_item *first; (first = id_tree_first(&stream->nodes)) && first->base <= through;) {
        if (first->node->last > through) {
            save_node(ref, first, SLICE(""));
            trim_node(stream, first, through);
            if (first->node->count) break;
        }
        drop_node(ref, stream, first);
    }
    record_removal(ref, RECORD_STREAM_TRIM, through);
}

record counters_record(const stream_counters *counters, record_space *space) {
    char *end = word_put(space->bytes, stream_id_ms(counters->greatest_deleted_id));
    end = word_put(word_put(end, stream_id_sequence(counters->greatest_deleted_id)), (uint64_t)counters->added);
    return record_with_id(RECORD_STREAM_COUNTERS, counters->last_id, SLICE(""),
                          (slice){space->bytes, (size_t)(end - space->bytes)});
}

void store_set_stream_counters(key_ref *ref, stream_counters counters) {
    stream *stream = stream_of(ref->entry);
    save_counters(ref, stream);
    stream->counters = counters;
    record_space space;
    record set = counters_record(&counters, &space);
    edit_record_quietly(ref, &set);
}

static bool apply_counters(key_ref *ref, const record *record) {
    slice words = record->value;
    if (words.length != 3 * (size_t)WORD_BYTES) return false;
    stream_counters counters = {id_of_record(record), stream_id_of(word_at(words, 0), word_at(words, 1)),
                                (int64_t)word_at(words, 2)};
    if (counters.added < 0 || counters.last_id < stream_last_id(stream_of(ref->entry))) return false;
    store_set_stream_counters(ref, counters);
    return true;
}

/* A snapshot's node may end in entries that the stream has already, from the records that added them. */
static bool apply_node(key_ref *ref, const record *record) {
    stream *stream = stream_of(ref->entry);
    const node_item *first = id_tree_first(&stream->nodes);
    stream_id base = id_of_record(record), last_id = first ? first->base - 1 : stream->counters.last_id;
    stream_node *node;
    if (!base || !stream_node_load(base, record->member, record->value, last_id, &stream->base.meter, &node))
        return false;
    if (!node) return true;
    add_node(ref, stream, base, node);
    struct record loaded = node_record(&(node_item){base, node});
    edit_record_quietly(ref, &loaded);
    return true;
}

bool apply_to_entries(key_ref *ref, const record *record, bool is_loading) {
    stream *stream = stream_of(ref->entry);
    stream_id id = id_of_record(record);
    switch (record->kind) {
    case RECORD_STREAM_ADD: {
        stream_entry added = {id, {record->member, record->value}};
        if (id <= stream->counters.last_id || !fields_are_valid(added.fields)) return false;
        store_add_stream_entry(ref, &added);
        return true;
    }
    case RECORD_STREAM_DELETE:
        if (store_remove_stream_entry(ref, id, false)) return true;
        if (is_loading) note_deleted(ref, stream, id);
        return is_loading;
    case RECORD_STREAM_REMOVE: return store_remove_stream_entry(ref, id, true) || is_loading;
    case RECORD_STREAM_TRIM: store_trim_stream(ref, id); return true;
    case RECORD_STREAM_COUNTERS: return apply_counters(ref, record);
    case RECORD_STREAM_NODE: return apply_node(ref, record);
    default: return false;
    }
}
