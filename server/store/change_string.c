/* The changes to strings. */
#include "server/store/edit.h"

static large_string *new_large_string(store *store, slice value) {
    blob *argument = store_argument_blob(store, value);
    if (argument && blob_is_adoptable(argument)) return large_string_adopt(argument);
    large_string *created = large_string_create(value.length);
    slice_copy(created->bytes, value);
    return created;
}

static entry *new_string_entry(const place *place, slice value, int64_t deadline_ms) {
    entry *created =
        keyspace_new_entry(place->keyspace, place->key, TYPE_STRING, deadline_ms, MIN(value.length, LARGE_VALUE));
    if (value.length < LARGE_VALUE) {
        slice_copy(entry_payload(created), value);
    } else {
        large_string *large = new_large_string(place->store, value);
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

static bool can_overwrite(const place *place, size_t length, int64_t deadline_ms) {
    const entry *old = place->entry;
    return old && old->type == TYPE_STRING && old->value_length != LARGE_VALUE && length < LARGE_VALUE &&
           old->has_deadline == (deadline_ms != NEVER) && !edit_is_undoable(place);
}

void store_put_string(place *place, slice value, int64_t deadline_ms) {
    if (can_overwrite(place, value.length, deadline_ms)) {
        keyspace_set_deadline(place->keyspace, place->entry, place->hash, deadline_ms);
        place->entry = keyspace_resize(place->keyspace, place->entry, place->hash, value.length);
        slice_copy(entry_payload(place->entry), value);
    } else {
        edit_install(place, new_string_entry(place, value, deadline_ms));
    }
    journal *journal = &place->store->journal;
    record put = {RECORD_PUT, journal_take_label(journal), .value = value, .number = deadline_ms};
    if (value.length >= FRAME_TARGET_BYTES && journal->records) {
        put.blob = large_string_share((large_string *)entry_large(place->entry), place->store->host.account);
        put.value = blob_slice(put.blob);
    }
    edit_record(place, &put);
}

/* Keeps the string's start, and leaves what it adds unset. */
static void resize_string(place *place, size_t length) {
    large_string *large = (large_string *)entry_large(place->entry);
    if (large) {
        large_string_unshare(large);
        large_string_resize(large, length);
    } else if (length < LARGE_VALUE) {
        place->entry = keyspace_resize(place->keyspace, place->entry, place->hash, length);
    } else {
        large = large_string_create(length);
        slice_copy(large->bytes, entry_string(place->entry));
        place->entry = keyspace_enlarge(place->keyspace, place->entry, place->hash, &large->base);
    }
}

static void undo_splice(store *store, const record *saved, void *object, bool rolling_back) {
    (void)object, (void)rolling_back;
    place changed = store_locate(store, saved->database, saved->key);
    slice_copy(writable_string(changed.entry) + saved->number, saved->value);
    resize_string(&changed, (size_t)saved->count);
}

void store_splice_string(place *place, size_t offset, slice bytes) {
    event label = journal_take_label(&place->store->journal);
    if (!place->entry) store_put_string(place, SLICE(""), NEVER);

    slice old = entry_string(place->entry);
    record splice = {RECORD_SPLICE, label, .number = (int64_t)offset, .count = (int64_t)old.length};
    splice.value = slice_first(slice_after(old, MIN(offset, old.length)), bytes.length);
    edit_save(place, undo_splice, &splice);

    if (offset + bytes.length > old.length) resize_string(place, offset + bytes.length);
    char *string = writable_string(place->entry);
    if (offset > old.length) memset(string + old.length, 0, offset - old.length);
    slice_copy(string + offset, bytes);
    splice.value = bytes;
    edit_record(place, &splice);
}
