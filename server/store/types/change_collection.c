#include "server/store/types/change_collection.h"

#include "server/store/types/contents.h"

static void undo_add(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    contents_remove(&changed, saved->member, NULL);
}

static void undo_replace(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    member old;
    member_of_record(changed.entry->type, saved, &old);
    contents_put(&changed, &old, NULL);
}

/* Notes how to bring the member back to what it is now, absent or not. */
static void save_member(const key_ref *ref, slice name, const member *old) {
    record saved = old ? member_record(ref->entry->type, old) : (record){.member = name};
    edit_save(ref, old ? undo_replace : undo_add, &saved);
}

bool store_put_member(key_ref *ref, value_type type, const member *member) {
    if (!ref->entry) store_create_value(ref, type, NEVER);
    put_result result = contents_put(ref, member, edit_is_undoable(ref) ? save_member : NULL);
    record put = member_record(type, member);
    if (result != PUT_NOTHING) edit_record_labelled(ref, &put);
    return result == PUT_ADDED;
}

/* Observers are told of a key once, however many members a command changes. So only the first of a series of records
 * needs its notice. */
static void record_in_series(const key_ref *ref, record *record, size_t index) {
    if (index)
        journal_write(&ref->store->journal, edit_about(ref, record));
    else
        edit_record_labelled(ref, record);
}

void edit_record_members(const key_ref *ref) {
    value_type type = ref->entry->type;
    size_t count = collection_count(ref->entry), recorded = ref->store->journal.records ? count : 1;
    walker walker;
    member each;
    walker_start(&walker, ref->entry, 0, false);
    for (size_t i = 0; i < recorded && walker_next(&walker, &each); i++) {
        record put = type == TYPE_LIST ? (record){RECORD_INSERT, .member = each.name, .number = (int64_t)i}
                                       : member_record(type, &each);
        record_in_series(ref, &put, i);
    }
    ref->store->counters.changes += MAX(count, 1) - 1;
}

void edit_copy_collection(const entry *from, key_ref *to) {
    edit_install(to, contents_copy(to, from));
    edit_record(to, &(record){RECORD_CREATE, .number = entry_deadline_ms(to->entry), .count = to->entry->type});
    edit_record_members(to);
}

/* The name may lie in the collection, so it is recorded while it is still there. */
void edit_note_removal(const key_ref *ref, slice name, const char *item) {
    if (edit_is_undoable(ref)) {
        member old;
        item_read(item, ref->entry->type, &old);
        save_member(ref, name, &old);
    }
    edit_record_labelled(ref, &(record){RECORD_REMOVE_MEMBER, .member = name});
    ref->store->journal.removals++;
}

bool edit_remove_member(key_ref *ref, slice name) {
    return ref->entry && contents_remove(ref, name, edit_note_removal);
}

static void delete_if_empty(key_ref *ref) {
    if (ref->entry && !collection_count(ref->entry)) store_delete(ref, DELETED_BY_COMMAND);
}

bool store_remove_member(key_ref *ref, slice name) {
    bool was_there = edit_remove_member(ref, name);
    delete_if_empty(ref);
    return was_there;
}

/* Removing all members just deletes the key, so that a large value is freed on a background thread. */
static void remove_all(key_ref *ref) {
    store_announce(ref);
    store_delete(ref, DELETED_BY_COMMAND);
}

void store_remove_ranks(key_ref *ref, size_t first, size_t count) {
    if (!count) return;
    if (count == collection_count(ref->entry)) {
        remove_all(ref);
        return;
    }
    store *store = ref->store;
    size_t noted = store->guard || store->journal.records || edit_is_undoable(ref) ? count : 1;
    walker walker;
    member each;
    walker_start(&walker, ref->entry, first, false);
    for (size_t i = 0; i < noted && walker_next(&walker, &each); i++) {
        EDIT_PREPARE(ref, CHANGE_MEMBER_REMOVAL, .name = each.name);
        if (edit_is_undoable(ref)) save_member(ref, each.name, &each);
        record_in_series(ref, &(record){RECORD_REMOVE_MEMBER, .member = each.name}, i);
    }
    store->counters.changes += count - 1;
    store->journal.removals += count;
    contents_remove_range(ref, first, count, NULL);
}

void edit_expire_field(key_ref *ref, const member *dead, event event) {
    save_member(ref, dead->name, dead);
    edit_record(ref, &(record){RECORD_REMOVE_MEMBER, event, .member = dead->name});
    contents_remove(ref, dead->name, NULL);
    delete_if_empty(ref);
}

static void undo_field_deadline(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    contents_set_deadline(&changed, saved->member, saved->number);
}

void store_set_field_deadline(key_ref *ref, slice name, int64_t old_ms, int64_t new_ms) {
    edit_save(ref, undo_field_deadline, &(record){.member = name, .number = old_ms});
    contents_set_deadline(ref, name, new_ms);
    edit_record_labelled(ref, &(record){RECORD_FIELD_DEADLINE, .member = name, .number = new_ms});
}

static void undo_insert(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    contents_remove_range(&changed, (size_t)saved->number, (size_t)saved->count, NULL);
}

void store_insert_element(key_ref *ref, size_t position, slice element) {
    if (!ref->entry) store_create_value(ref, TYPE_LIST, NEVER);
    edit_save(ref, undo_insert, &(record){.number = (int64_t)position, .count = 1});
    contents_insert(ref, position, element);
    edit_record_labelled(ref, &(record){RECORD_INSERT, .member = element, .number = (int64_t)position});
}

void store_push_elements(key_ref *ref, const slice *elements, size_t count, bool is_right) {
    size_t first = is_right ? collection_count(ref->entry) : 0;
    if (count == 1) store_insert_element(ref, first, *elements);
    if (count <= 1) return;
    if (!ref->entry) store_create_value(ref, TYPE_LIST, NEVER);
    edit_save(ref, undo_insert, &(record){.number = (int64_t)first, .count = (int64_t)count});
    contents_push(ref, elements, count, is_right);
    for (size_t i = 0; i < (ref->store->journal.records ? count : 1); i++)
        record_in_series(
            ref, &(record){RECORD_INSERT, .member = elements[i], .number = is_right ? (int64_t)(first + i) : 0}, i);
    ref->store->counters.changes += count - 1;
}

/* The object is a block of removed elements. The saved count says whether any of them points to a string. */
static void undo_remove_elements(store *store, const record *saved, void *object, bool rolling_back) {
    run removed = block_run(object, TYPE_LIST);
    if (rolling_back) {
        key_ref changed = store_locate(store, saved->database, saved->key);
        size_t position = (size_t)saved->number;
        char digits[INTEGER_TEXT_BYTES];
        for (const char *item = removed.items; item < removed.items + removed.bytes; item = cell_end(item))
            contents_insert(&changed, position++, cell_text(item, digits));
    }
    if (saved->count) run_release(removed, NULL);
    block_free(object, NULL);
}

typedef struct undo_keeper {
    block_keeper base;
    const key_ref *ref;
    size_t position;
} undo_keeper;

/* Each block is an undo step. The last step is undone first, so all are inserted at the same position. */
static void keep_for_undo(const block_keeper *base, block *removed, size_t bytes) {
    const undo_keeper *keeper = (const undo_keeper *)base;
    record saved = {.number = (int64_t)keeper->position,
                    .count = bytes > memory_footprint(sizeof *removed + removed->bytes)};
    journal_save(&keeper->ref->store->journal, undo_remove_elements, edit_about(keeper->ref, &saved), removed, bytes);
}

void edit_remove_elements(key_ref *ref, size_t position, size_t count) {
    if (!count) return;
    undo_keeper keeper = {{keep_for_undo}, ref, position};
    contents_remove_range(ref, position, count, edit_is_undoable(ref) ? &keeper.base : NULL);
    ref->store->journal.removals++;
    edit_record_labelled(ref, &(record){RECORD_REMOVE_RANGE, .number = (int64_t)position, .count = (int64_t)count});
}

void store_remove_elements(key_ref *ref, size_t position, size_t count) {
    if (count < collection_count(ref->entry))
        edit_remove_elements(ref, position, count);
    else if (count)
        remove_all(ref);
}
