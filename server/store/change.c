/* The changes that do not depend on a value's type. */
#include "server/store/change.h"

#include "server/store/edit.h"
#include "server/store/eviction/usage.h"

enum { COPY_FEATURE_LEVEL = 3, MEMBER_RECORD_BYTES = 8 };

static key_event_kind sampled_kind_of(const key_ref *ref, const record *record) {
    if (record->kind != RECORD_DELETE) return ref->entry ? SAMPLED_WRITE : SAMPLED_DELETE;
    return record->event == EVENT_EXPIRED   ? SAMPLED_EXPIRY
           : record->event == EVENT_EVICTED ? SAMPLED_EVICTION
                                            : SAMPLED_DELETE;
}

static inline void write_record(const key_ref *ref, record *record, bool is_noticed) {
    journal *journal = &ref->store->journal;
    journal_write(journal, edit_about(ref, record));
    if (is_noticed) journal_notice(journal, record->database, record->key, record->event);
    ref->store->counters.changes++;
    if (key_sample_has(&ref->store->sample, ref->hash)) store_note_if_sampled(ref, sampled_kind_of(ref, record));
    if (journal->group_depth && ref->entry && entry_large(ref->entry))
        eviction_note_written(&ref->store->eviction, ref->hash);
}

void edit_record(const key_ref *ref, record *record) { write_record(ref, record, true); }

void edit_record_quietly(const key_ref *ref, record *record) {
    record->event = journal_take_label(&ref->store->journal);
    write_record(ref, record, record->event != EVENT_NONE);
    const read_listener *listener = &ref->store->quiet_changes;
    if (listener->note) listener->note(listener->context, ref);
}

/* Puts `replacement`, which may be NULL, under the key, and returns the entry that was there. */
static entry *exchange(key_ref *ref, entry *replacement) {
    EDIT_PREPARE(ref, replacement ? CHANGE_KEY : CHANGE_KEY_REMOVAL);
    entry *old = ref->entry;
    if (old && replacement)
        keyspace_replace(ref->keyspace, old, replacement, ref->hash);
    else if (old)
        keyspace_remove(ref->keyspace, old, ref->hash);
    else if (replacement)
        keyspace_insert(ref->keyspace, replacement, ref->hash);
    ref->entry = replacement;
    return old;
}

static void undo_install(store *store, const record *saved, void *old, bool rolling_back) {
    if (rolling_back) {
        key_ref changed = store_locate(store, saved->database, saved->key);
        old = exchange(&changed, old);
        /* Undo any growth of the table too: on a full node, the extra bucket would get other keys evicted. */
        table *table = &changed.keyspace->table;
        table->has_unwanted_bucket = table->buckets.count > MAX((size_t)saved->count, 1);
        if (table->has_unwanted_bucket) keyspace_shrink(changed.keyspace);
    }
    if (old) store_discard_entry(store, old);
}

void edit_install(key_ref *ref, entry *replacement) {
    store *store = ref->store;
    int64_t bucket_count = (int64_t)ref->keyspace->table.buckets.count;
    entry *old = exchange(ref, replacement);
    if (!old) {
        usage_begin(ref);
        journal_notice(&store->journal, ref->keyspace->database, ref->key, EVENT_NEW);
    } else if (replacement && replacement->has_deadline && !old->has_deadline) {
        usage_note_first_deadline(ref);
    }
    if (edit_is_undoable(ref))
        journal_save(&store->journal, undo_install, edit_about(ref, &(record){.count = bucket_count}), old,
                     old ? keyspace_entry_bytes(ref->keyspace, old) : 0);
    else if (old)
        store_discard_entry(store, old);
}

void store_create_value(key_ref *ref, value_type type, int64_t deadline_ms) {
    edit_install(ref, operations_of(type)->create(ref, type, deadline_ms));
    edit_record(ref, &(record){RECORD_CREATE, .number = deadline_ms, .count = type});
}

/* The record goes first: when a key expires or is evicted, the reference borrows the entry's own key. */
void store_delete(key_ref *ref, delete_reason reason) {
    edit_tell_key_removal(ref, reason == DELETED_BY_EXPIRY     ? REMOVED_BY_EXPIRY
                               : reason == DELETED_BY_EVICTION ? REMOVED_BY_EVICTION
                                                               : REMOVED_BY_DELETE);
    edit_record(ref, &(record){RECORD_DELETE, (event)reason});
    edit_install(ref, NULL);
    ref->store->journal.removals += reason == DELETED_BY_COMMAND;
}

static void undo_deadline(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    entry_mark_rule_deadline(keyspace_set_deadline(changed.keyspace, changed.entry, changed.hash, saved->number),
                             saved->count);
}

static void change_deadline(key_ref *ref, int64_t deadline_ms, bool is_rules) {
    EDIT_PREPARE(ref, CHANGE_KEY);
    edit_save(ref, undo_deadline,
              &(record){.number = entry_deadline_ms(ref->entry), .count = entry_has_rule_deadline(ref->entry)});
    bool is_first = !ref->entry->has_deadline && deadline_ms != NEVER;
    ref->entry = keyspace_set_deadline(ref->keyspace, ref->entry, ref->hash, deadline_ms);
    entry_mark_rule_deadline(ref->entry, is_rules);
    if (is_first) usage_note_first_deadline(ref);
}

void store_set_deadline(key_ref *ref, int64_t deadline_ms) {
    change_deadline(ref, deadline_ms, false);
    edit_record(ref,
                &(record){RECORD_DEADLINE, deadline_ms == NEVER ? EVENT_PERSIST : EVENT_EXPIRE, .number = deadline_ms});
}

void store_set_rule_deadline(key_ref *ref, int64_t deadline_ms) {
    change_deadline(ref, deadline_ms, true);
    write_record(ref, &(record){RECORD_DEADLINE, EVENT_NONE, .number = deadline_ms}, false);
    journal_notice(&ref->store->journal, ref->keyspace->database, ref->key, EVENT_EXPIRE);
}

static void move_entry(key_ref *from, key_ref *to) {
    EDIT_PREPARE(from, CHANGE_KEY_REMOVAL);
    exchange(to, keyspace_rekey(from->keyspace, from->entry, from->hash, to->key));
    from->entry = NULL;
}

static void undo_rename(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref from = store_locate(store, saved->database, saved->key);
    key_ref to = store_locate(store, (int)saved->number, saved->value);
    move_entry(&to, &from);
}

void store_rename(key_ref *from, key_ref *to) {
    store *store = from->store;
    record rename = {RECORD_RENAME, .value = to->key, .number = to->keyspace->database};
    edit_tell_key_removal(from, REMOVED_BY_RENAME);
    if (to->entry) edit_install(to, NULL);
    edit_save(from, undo_rename, &rename);
    move_entry(from, to);
    store->journal.removals++;
    usage_note(store, to->keyspace, to->entry);

    bool is_move = from->keyspace != to->keyspace;
    rename.event = is_move ? EVENT_MOVE_FROM : EVENT_RENAME_FROM;
    journal_notice(&store->journal, to->keyspace->database, to->key, EVENT_NEW);
    edit_record(from, &rename);
    store_note_if_sampled(to, SAMPLED_WRITE);
    journal_notice(&store->journal, to->keyspace->database, to->key, is_move ? EVENT_MOVE_TO : EVENT_RENAME_TO);
}

/* Writes a Copy, if that can stand for the records of the value's parts. It shuts older nodes out for good, so a small
 * value does without, and so does a string, which takes one record anyway. */
static bool try_record_copy(const key_ref *from, const key_ref *to) {
    store *store = to->store;
    const large_value *large = entry_large(from->entry);
    if (!store->journal.records || from->store != store || entry_type(from->entry) == TYPE_STRING || !large ||
        large->meter.bytes < LARGE_VALUE || !store->host.try_feature_level ||
        !store->host.try_feature_level(store->host.context, COPY_FEATURE_LEVEL))
        return false;
    size_t members = from->entry->type == TYPE_STREAM ? 0 : collection_count(from->entry);
    record copy = {RECORD_COPY, store->journal.label, .value = to->key, .number = to->keyspace->database,
                   .count = (int64_t)(large->meter.bytes + members * MEMBER_RECORD_BYTES)};
    journal_write(&store->journal, edit_about(from, &copy));
    return true;
}

void store_copy(const key_ref *from, key_ref *to) {
    journal *journal = &to->store->journal;
    batch *records = journal->records;
    if (try_record_copy(from, to)) journal->records = NULL;
    if (to->entry) edit_record(to, &(record){RECORD_NOTICE, EVENT_NEW});
    operations_of(from->entry->type)->copy(from->entry, to);
    journal->records = records;
}

static void record_whole_database(store *store, const record *record) {
    journal_write(&store->journal, record);
    journal_tell(&store->journal, record);
    store->counters.changes++;
}

static void undo_flush(store *store, const record *saved, void *object, bool rolling_back) {
    keyspace *discarded = object;
    if (rolling_back) {
        meter_move(&discarded->total, &store->used);
        discarded = store->keyspaces[saved->database];
        store_set_keyspace(store, saved->database, object);
    }
    store_discard_keyspace(store, discarded);
}

static void replace_keyspace(store *store, const record *flush) {
    keyspace *old = store->keyspaces[flush->database];
    store_set_keyspace(store, flush->database, keyspace_create(store->host.data_secret, old->link_bytes, &store->used));
    meter_move(&old->total, NULL);
    store->journal.removals += old->table.count != 0;
    if (store->journal.undo.depth)
        journal_save(&store->journal, undo_flush, flush, old, old->total.bytes + sizeof *old);
    else
        store_discard_keyspace(store, old);
}

void store_flush(store *store, int database) {
    const keyspace *old = store->keyspaces[database];
    record flush = {RECORD_FLUSH, .database = database};
    if (store->removals.context) store->removals.note_flush(store->removals.context, database);
    if (old->total.bytes || old->incomplete_count || old->sorter || store->guard) replace_keyspace(store, &flush);
    record_whole_database(store, &flush);
    if (store->sample.threshold) store->sample.note_flush(store->sample.context, database);
}

static void swap_keyspaces(store *store, int database, int other) {
    keyspace *first = store->keyspaces[database];
    store_set_keyspace(store, database, store->keyspaces[other]);
    store_set_keyspace(store, other, first);
}

static void undo_swap(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    swap_keyspaces(store, saved->database, (int)saved->number);
}

void store_swap(store *store, int database, int other) {
    record swap = {RECORD_SWAP, .database = database, .number = other};
    if (store->removals.context) store->removals.note_swap(store->removals.context, database, other);
    swap_keyspaces(store, database, other);
    if (store->journal.undo.depth) journal_save(&store->journal, undo_swap, &swap, NULL, 0);
    record_whole_database(store, &swap);
}

void store_publish(store *store, record_kind kind, slice channel, slice message) {
    record publish = {kind, .key = channel, .value = message, .blob = store_argument_blob(store, message)};
    journal_write(&store->journal, &publish);
    journal_tell(&store->journal, &publish);
}

void store_announce(const key_ref *ref) {
    edit_record(ref, &(record){RECORD_NOTICE, journal_take_label(&ref->store->journal)});
}
