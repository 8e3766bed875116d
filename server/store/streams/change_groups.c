/* The changes to a stream's groups, consumers and pending entries.
 *
 * Each is undone by applying the record that restores the old state. The rollback discards what that writes. */
#include "server/store/streams/records.h"

record group_record(const consumer_group *group, record_space *space) {
    word_put(space->bytes, (uint64_t)group->position.entries_read);
    return record_with_id(RECORD_GROUP_PUT, group->position.last_id, name_of(&group->named),
                          (slice){space->bytes, WORD_BYTES});
}

static slice name_in_form(const named *named, name_form form) {
    return form == SHORT_NAMES ? short_name_of(named) : name_of(named);
}

/* Short names shut older nodes out for good, so they are used only once full ones have begun to fill memory. */
name_form journal_name_form(const key_ref *ref, const consumer_group *group, const consumer *consumer) {
    const store_host *host = &ref->store->host;
    const batch *records = ref->store->journal.records;
    bool is_needed = (has_long_name(&group->named) || (consumer && has_long_name(&consumer->named))) && records &&
                     batch_bytes(records) >= FRAME_TARGET_BYTES;
    return is_needed && host->try_feature_level && host->try_feature_level(host->context, SHORT_NAMES_FEATURE_LEVEL)
               ? SHORT_NAMES
               : FULL_NAMES;
}

record consumer_record(const consumer_group *group, const consumer *consumer, name_form form) {
    return (record){form == SHORT_NAMES ? RECORD_SHORT_CONSUMER_PUT : RECORD_CONSUMER_PUT,
                    .member = name_in_form(&group->named, form), .value = name_of(&consumer->named),
                    .number = consumer->times.seen_ms, .count = consumer->times.active_ms};
}

record pending_record(const consumer_group *group, const pending_entry *pending, name_form form, record_space *space) {
    char *end = word_put(word_put(space->bytes, (uint64_t)pending->delivered_ms), (uint64_t)pending->deliveries);
    end = slice_copy(end, name_in_form(&pending->consumer->named, form));
    return record_with_id(form == SHORT_NAMES ? RECORD_SHORT_PENDING_PUT : RECORD_PENDING_PUT, pending->id,
                          name_in_form(&group->named, form), (slice){space->bytes, (size_t)(end - space->bytes)});
}

/* The undo log keeps no record's kind, so the kind goes in front of the saved record's member. */
static void undo_by_record(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    record restoring = *saved;
    restoring.kind = (uint8_t)saved->member.data[0];
    restoring.member = slice_after(saved->member, 1);
    apply_to_groups(&changed, &restoring, false);
}

/* The undo log must be open. */
static void save(const key_ref *ref, record restoring) {
    char member[1 + STREAM_NAME_LIMIT_BYTES];
    member[0] = (char)restoring.kind;
    restoring.member = (slice){member, (size_t)(slice_copy(member + 1, restoring.member) - member)};
    edit_save(ref, undo_by_record, &restoring);
}

static record group_removal(slice name) { return (record){RECORD_GROUP_REMOVE, .member = name}; }

static record consumer_removal(const consumer_group *group, slice name) {
    return (record){RECORD_CONSUMER_REMOVE, .member = name_of(&group->named), .value = name};
}

static record pending_removal(const consumer_group *group, stream_id id, name_form form) {
    return record_with_id(form == SHORT_NAMES ? RECORD_SHORT_PENDING_REMOVE : RECORD_PENDING_REMOVE, id,
                          name_in_form(&group->named, form), SLICE(""));
}

static void write_record(const key_ref *ref, record record) { edit_record_quietly(ref, &record); }

static void set_position(key_ref *ref, consumer_group *group, group_position position) {
    record_space space;
    group->position = position;
    write_record(ref, group_record(group, &space));
}

void store_create_group(key_ref *ref, slice name, group_position position) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    if (edit_is_undoable(ref)) save(ref, group_removal(name));
    set_position(ref, stream_add_group(stream_of(ref->entry), name), position);
}

void store_move_group(key_ref *ref, consumer_group *group, group_position position) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    record_space space;
    if (edit_is_undoable(ref)) save(ref, group_record(group, &space));
    set_position(ref, group, position);
}

consumer *store_put_consumer(key_ref *ref, consumer_group *group, slice name, consumer_times times) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    stream *stream = stream_of(ref->entry);
    consumer *consumer = group_find_consumer(stream, group, name);
    if (edit_is_undoable(ref))
        save(ref, consumer ? consumer_record(group, consumer, SHORT_NAMES) : consumer_removal(group, name));
    if (!consumer) consumer = group_add_consumer(stream, group, name);
    consumer->times = times;
    write_record(ref, consumer_record(group, consumer, journal_name_form(ref, group, NULL)));
    return consumer;
}

void store_put_pending(key_ref *ref, consumer_group *group, pending_entry pending) {
    EDIT_PREPARE(ref, CHANGE_PENDING, name_of(&group->named), .id = pending.id);
    pending_entry *item = id_tree_find(&group->pending, pending.id);
    record_space space;
    if (edit_is_undoable(ref))
        save(ref,
             item ? pending_record(group, item, SHORT_NAMES, &space) : pending_removal(group, pending.id, SHORT_NAMES));
    item = group_put_pending(stream_of(ref->entry), group, item, pending);
    write_record(ref, pending_record(group, item, journal_name_form(ref, group, item->consumer), &space));
}

static void drop_pending(const key_ref *ref, consumer_group *group, const pending_entry *item) {
    EDIT_PREPARE(ref, CHANGE_PENDING, name_of(&group->named), .id = item->id);
    stream *stream = stream_of(ref->entry);
    meter *meter = &stream->base.meter;
    record_space space;
    if (edit_is_undoable(ref)) save(ref, pending_record(group, item, SHORT_NAMES, &space));
    pending_span_exclude(&stream->pending_span, item->id);
    id_tree_remove(&item->consumer->pending, item->id, meter);
    id_tree_remove(&group->pending, item->id, meter);
}

bool store_remove_pending(key_ref *ref, consumer_group *group, stream_id id) {
    const pending_entry *item = id_tree_find(&group->pending, id);
    if (!item) return false;
    drop_pending(ref, group, item);
    write_record(ref, pending_removal(group, id, journal_name_form(ref, group, NULL)));
    ref->store->journal.removals++;
    return true;
}

static void drop_consumer(const key_ref *ref, consumer_group *group, consumer *consumer) {
    for (const stream_id *id; (id = id_tree_last(&consumer->pending));)
        drop_pending(ref, group, id_tree_find(&group->pending, *id));
    if (edit_is_undoable(ref)) save(ref, consumer_record(group, consumer, SHORT_NAMES));
    group_drop_consumer(stream_of(ref->entry), group, consumer);
}

void store_remove_consumer(key_ref *ref, consumer_group *group, consumer *consumer) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    write_record(ref, consumer_removal(group, name_of(&consumer->named)));
    drop_consumer(ref, group, consumer);
    ref->store->journal.removals++;
}

void store_remove_group(key_ref *ref, consumer_group *group) {
    EDIT_PREPARE(ref, CHANGE_GROUP_REMOVAL, name_of(&group->named));
    write_record(ref, group_removal(name_of(&group->named)));
    if (edit_is_undoable(ref)) {
        while (group->consumers.count) drop_consumer(ref, group, named_in(id_tree_last(&group->consumers)));
        record_space space;
        save(ref, group_record(group, &space));
    }
    stream_of(ref->entry)->pending_span.end = 0;
    stream_drop_group(stream_of(ref->entry), group);
    ref->store->journal.removals++;
}

static bool apply_group(key_ref *ref, consumer_group *group, const record *record) {
    if (record->member.length > STREAM_NAME_LIMIT_BYTES || record->value.length != WORD_BYTES) return false;
    group_position position = {id_of_record(record), (int64_t)word_at(record->value, 0)};
    if (position.entries_read < UNKNOWN_COUNT) return false;
    if (group)
        store_move_group(ref, group, position);
    else
        store_create_group(ref, record->member, position);
    return true;
}

/* If a snapshot has yet to send the consumer, it will send this entry afterwards too, unless the consumer is removed
 * first. So the entry must not stay with an earlier consumer. */
static bool apply_pending(key_ref *ref, consumer_group *group, const record *record, bool is_loading) {
    slice name = record->value, words;
    if (!bytes_take(&name, 2 * (size_t)WORD_BYTES, &words) || name.length > STREAM_NAME_LIMIT_BYTES) return false;
    const stream *stream = stream_of(ref->entry);
    consumer *owner = record->kind == RECORD_SHORT_PENDING_PUT ? find_by_short_name(stream, &group->consumers, name)
                                                               : group_find_consumer(stream, group, name);
    stream_id id = id_of_record(record);
    if (owner)
        store_put_pending(ref, group,
                          (pending_entry){id, owner, (int64_t)word_at(words, 0), (int64_t)word_at(words, 1)});
    else if (is_loading)
        store_remove_pending(ref, group, id);
    return owner || is_loading;
}

bool apply_to_groups(key_ref *ref, const record *record, bool is_loading) {
    stream *stream = stream_of(ref->entry);
    consumer_group *group = has_short_names(record) ? find_by_short_name(stream, &stream->groups, record->member)
                                                    : stream_find_group(stream, record->member);
    if (record->kind == RECORD_GROUP_PUT) return apply_group(ref, group, record);
    if (!group) return is_loading;
    switch (record->kind) {
    case RECORD_GROUP_REMOVE: store_remove_group(ref, group); return true;
    case RECORD_CONSUMER_PUT:
    case RECORD_SHORT_CONSUMER_PUT:
        if (record->value.length > STREAM_NAME_LIMIT_BYTES) return false;
        store_put_consumer(ref, group, record->value, (consumer_times){record->number, record->count});
        return true;
    case RECORD_CONSUMER_REMOVE: {
        consumer *consumer = group_find_consumer(stream, group, record->value);
        if (consumer) store_remove_consumer(ref, group, consumer);
        return consumer || is_loading;
    }
    case RECORD_PENDING_PUT:
    case RECORD_SHORT_PENDING_PUT: return apply_pending(ref, group, record, is_loading);
    case RECORD_PENDING_REMOVE:
    case RECORD_SHORT_PENDING_REMOVE: return store_remove_pending(ref, group, id_of_record(record)) || is_loading;
    default: return false;
    }
}
