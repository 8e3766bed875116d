/* The changes to strings. */
#include "server/store/edit.h"

static large_string *new_large_string(store *store, slice value) {
    blob *argument = store_argument_blob(store, value);
    if (argument && blob_is_adoptable(argument)) return large_string_adopt(argument);
    large_string *created = large_string_create(value.length);
    slice_copy(created->bytes, value);
    return created;
}

static entry *new_string_entry(const key_ref *ref, slice value, int64_t deadline_ms) {
    entry *created =
        keyspace_new_entry(ref->keyspace, ref->key, TYPE_STRING, deadline_ms, MIN(value.length, LARGE_VALUE));
    if (value.length < LARGE_VALUE) {
        slice_copy(entry_payload(created), value);
    } else {
        large_string *large = new_large_string(ref->store, value);
        memcpy(entry_payload(created), &large, sizeof(large_string *));
    }
    return created;
}

static char *writable_string(const entry *entry) {
    large_string *large = (large_string *)entry_large(entry);
    if (!large) return entry_payload(entry);
    large_string_unshare(large);
    return large->bytes;
}

static bool can_overwrite(const key_ref *ref, size_t length, int64_t deadline_ms) {
    const entry *old = ref->entry;
    return old && old->type == TYPE_STRING && old->value_length != LARGE_VALUE && length < LARGE_VALUE &&
           old->has_deadline == (deadline_ms != NEVER) && !edit_is_undoable(ref);
}

void store_put_string(key_ref *ref, slice value, int64_t deadline_ms) {
    if (can_overwrite(ref, value.length, deadline_ms)) {
        EDIT_PREPARE(ref, CHANGE_KEY);
        keyspace_set_deadline(ref->keyspace, ref->entry, ref->hash, deadline_ms);
        ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, value.length);
        slice_copy(entry_payload(ref->entry), value);
    } else {
        edit_install(ref, new_string_entry(ref, value, deadline_ms));
    }
    journal *journal = &ref->store->journal;
    record put = {RECORD_PUT, journal_take_label(journal), .value = value, .number = deadline_ms};
    if (value.length >= FRAME_TARGET_BYTES && journal->records) {
        put.blob = large_string_share((large_string *)entry_large(ref->entry), ref->store->host.account);
        put.value = blob_slice(put.blob);
    }
    edit_record(ref, &put);
}

/* Keeps the string's start, and leaves what it adds unset. */
static void resize_string(key_ref *ref, size_t length) {
    large_string *large = (large_string *)entry_large(ref->entry);
    if (large) {
        large_string_unshare(large);
        large_string_resize(large, length);
    } else if (length < LARGE_VALUE) {
        ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, length);
    } else {
        large = large_string_create(length);
        slice_copy(large->bytes, entry_string(ref->entry));
        ref->entry = keyspace_enlarge(ref->keyspace, ref->entry, ref->hash, &large->base);
    }
}

static void undo_splice(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    key_ref changed = store_locate(store, saved->database, saved->key);
    slice_copy(writable_string(changed.entry) + saved->number, saved->value);
    resize_string(&changed, (size_t)saved->count);
}

void store_splice_string(key_ref *ref, size_t offset, slice bytes) {
    event label = journal_take_label(&ref->store->journal);
    if (!ref->entry) store_put_string(ref, SLICE(""), NEVER);
    EDIT_PREPARE(ref, CHANGE_BYTES, .position = offset, .inserted = bytes.length);

    slice old = entry_string(ref->entry);
    record splice = {RECORD_SPLICE, label, .number = (int64_t)offset, .count = (int64_t)old.length};
    splice.value = slice_first(slice_after(old, MIN(offset, old.length)), bytes.length);
    edit_save(ref, undo_splice, &splice);

    if (offset + bytes.length > old.length) resize_string(ref, offset + bytes.length);
    char *string = writable_string(ref->entry);
    if (offset > old.length) memset(string + old.length, 0, offset - old.length);
    slice_copy(string + offset, bytes);
    splice.value = bytes;
    edit_record(ref, &splice);
}
