#include "server/store/types/change_collection.h"

#include "server/store/types/contents.h"

enum { SAVED_RUN_BYTES = 4 * KIB };

static void undo_add(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    contents_remove(&changed, saved->member);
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

/* The name may lie in the collection, so it is recorded while it is still there. */
bool edit_remove_member(key_ref *ref, slice name) {
    member old;
    if (!collection_find(ref->entry, name, edit_is_undoable(ref) ? &old : NULL)) return false;
    if (edit_is_undoable(ref)) save_member(ref, name, &old);
    edit_record_labelled(ref, &(record){RECORD_REMOVE_MEMBER, .member = name});
    ref->store->journal.removals++;
    return contents_remove(ref, name);
}

static void delete_if_empty(key_ref *ref) {
    if (ref->entry && !collection_count(ref->entry)) store_delete(ref, DELETED_BY_COMMAND);
}

bool store_remove_member(key_ref *ref, slice name) {
    bool was_there = edit_remove_member(ref, name);
    delete_if_empty(ref);
    return was_there;
}

void edit_expire_field(key_ref *ref, const member *dead, event event) {
    save_member(ref, dead->name, dead);
    edit_record(ref, &(record){RECORD_REMOVE_MEMBER, event, .member = dead->name});
    contents_remove(ref, dead->name);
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
    contents_remove_range(&changed, (size_t)saved->number, 1);
}

void store_insert_element(key_ref *ref, size_t position, slice element) {
    if (!ref->entry) store_create_value(ref, TYPE_LIST, NEVER);
    edit_save(ref, undo_insert, &(record){.number = (int64_t)position});
    contents_insert(ref, position, element);
    edit_record_labelled(ref, &(record){RECORD_INSERT, .member = element, .number = (int64_t)position});
}

/* The saved record's value holds the removed elements, each preceded by its length. */
static void undo_remove_elements(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    size_t position = (size_t)saved->number;
    for (slice rest = saved->value; rest.length;) {
        uint32_t length;
        memcpy(&length, rest.data, sizeof length);
        contents_insert(&changed, position++, (slice){rest.data + sizeof length, length});
        rest = slice_after(rest, sizeof length + length);
    }
}

/* Saves many elements in each undo step, since a step for each would take many times the memory of a list of short
 * elements. The last step is undone first, so all are inserted at the same position. */
static void save_elements(const key_ref *ref, size_t position, size_t count) {
    buffer *run = &ref->store->journal.undo.scratch;
    walker walker;
    member each;
    walker_start(&walker, ref->entry, position, false);
    while (count-- && walker_next(&walker, &each)) {
        uint32_t length = (uint32_t)each.name.length;
        memcpy(buffer_extend(run, sizeof length), &length, sizeof length);
        buffer_append(run, each.name);
        if (count && run->length < SAVED_RUN_BYTES) continue;
        edit_save(ref, undo_remove_elements, &(record){.value = buffer_slice(run), .number = (int64_t)position});
        buffer_clear(run);
    }
}

void edit_remove_elements(key_ref *ref, size_t position, size_t count) {
    if (!count) return;
    if (edit_is_undoable(ref)) save_elements(ref, position, count);
    contents_remove_range(ref, position, count);
    ref->store->journal.removals++;
    edit_record_labelled(ref, &(record){RECORD_REMOVE_RANGE, .number = (int64_t)position, .count = (int64_t)count});
}

/* Removing all elements just deletes the key, so that a long list is freed on a background thread. */
void store_remove_elements(key_ref *ref, size_t position, size_t count) {
    if (count < collection_count(ref->entry)) {
        edit_remove_elements(ref, position, count);
    } else if (count) {
        store_announce(ref);
        store_delete(ref, DELETED_BY_COMMAND);
    }
}
