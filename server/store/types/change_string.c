/* The changes to strings. */
#include "server/store/edit.h"

static large_string *new_large_string(store *store, slice value) {
    blob *argument = store_argument_blob(store, value);
    if (argument && blob_is_adoptable(argument)) return large_string_adopt(argument);
    large_string *created = large_string_create(value.length);
    slice_copy(created->bytes, value);
    return created;
}

static void install_string(key_ref *ref, size_t value_length, const void *payload, int64_t deadline_ms) {
    entry *created = keyspace_new_entry(ref->keyspace, ref->key, TYPE_STRING, deadline_ms, value_length);
    slice_copy(entry_payload(created), (slice){payload, entry_payload_bytes(value_length)});
    edit_install(ref, created);
}

static char *writable_string(const entry *entry) {
    large_string *large = (large_string *)entry_large(entry);
    if (!large) return entry_payload(entry);
    large_string_unshare(large);
    return large->bytes;
}

static bool can_overwrite(const key_ref *ref, int64_t deadline_ms) {
    const entry *old = ref->entry;
    return old && old->type == TYPE_STRING && old->value_length != LARGE_VALUE &&
           old->has_deadline == (deadline_ms != NEVER) && !edit_is_undoable(ref);
}

void store_put_large_string(key_ref *ref, large_string *value, int64_t deadline_ms) {
    install_string(ref, LARGE_VALUE, (const void *)&value, deadline_ms);
    record put = {RECORD_PUT, .value = {value->bytes, value->length}, .number = deadline_ms};
    if (value->length >= FRAME_TARGET_BYTES && ref->store->journal.records)
        put.blob = large_string_share(value, ref->store->host.account);
    edit_record_labelled(ref, &put);
}

void store_put_string(key_ref *ref, slice value, int64_t deadline_ms) {
    if (value.length >= LARGE_VALUE) {
        store_put_large_string(ref, new_large_string(ref->store, value), deadline_ms);
        return;
    }
    if (can_overwrite(ref, deadline_ms)) {
        EDIT_PREPARE(ref, CHANGE_KEY);
        if (deadline_ms != NEVER) keyspace_set_deadline(ref->keyspace, ref->entry, ref->hash, deadline_ms);
        if (value.length != ref->entry->value_length)
            ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, value.length);
        slice_copy(entry_payload(ref->entry), value);
    } else {
        install_string(ref, value.length, value.data, deadline_ms);
    }
    edit_record_labelled(ref, &(record){RECORD_PUT, .value = value, .number = deadline_ms});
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
