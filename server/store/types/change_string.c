/* The changes to strings. */
#include "common/invariant.h"
#include "server/store/edit.h"

static large_string *new_large_string(store *store, slice value) {
    blob *argument = store_argument_blob(store, value);
    if (argument && blob_is_adoptable(argument)) return large_string_adopt(argument);
    large_string *created = large_string_create(value.length);
    slice_copy(created->bytes, value);
    return created;
}

static void install_payload(key_ref *ref, value_type type, size_t value_length, const void *payload,
                            int64_t deadline_ms) {
    entry *created = keyspace_new_entry(ref->keyspace, ref->key, type, deadline_ms, value_length);
    slice_copy(entry_payload(created), (slice){payload, entry_payload_bytes(value_length)});
    edit_install(ref, created);
}

static void install_string(key_ref *ref, value_type type, slice bytes, int64_t deadline_ms) {
    if (bytes.length < LARGE_VALUE) {
        install_payload(ref, type, bytes.length, bytes.data, deadline_ms);
        return;
    }
    large_string *large = new_large_string(ref->store, bytes);
    install_payload(ref, type, LARGE_VALUE, (const void *)&large, deadline_ms);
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
    install_payload(ref, TYPE_STRING, LARGE_VALUE, (const void *)&value, deadline_ms);
    record put = {RECORD_PUT, .value = {value->bytes, value->length}, .number = deadline_ms};
    if (value->length >= FRAME_TARGET_BYTES && ref->store->journal.records)
        put.blob = large_string_share(value, ref->store->host.account);
    edit_record_labelled(ref, &put);
}

void store_put_plain_string(key_ref *ref, slice value, int64_t deadline_ms) {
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
        install_payload(ref, TYPE_STRING, value.length, value.data, deadline_ms);
    }
    edit_record_labelled(ref, &(record){RECORD_PUT, .value = value, .number = deadline_ms});
}

void store_put_compressed_string(key_ref *ref, slice compressed, int64_t deadline_ms) {
    install_string(ref, TYPE_COMPRESSED_STRING, compressed, deadline_ms);
    edit_record_labelled(ref, &(record){RECORD_PUT_COMPRESSED, .value = compressed, .number = deadline_ms});
}

/* The compressed form that the encoder chooses, or an empty slice. */
static inline slice encode(const key_ref *ref, slice value) {
    return ref->store->compression.encoder.encode && string_is_compressible(value) ? store_encode(ref, value)
                                                                                   : SLICE("");
}

void store_put_string(key_ref *ref, slice value, int64_t deadline_ms) {
    slice compressed = encode(ref, value);
    if (compressed.length)
        store_put_compressed_string(ref, compressed, deadline_ms);
    else
        store_put_plain_string(ref, value, deadline_ms);
}

/* The record goes first, since the reference may borrow the old entry's key. */
void store_set_string_form(key_ref *ref, slice bytes, bool is_compressed, int64_t deadline_ms) {
    record recode = {RECORD_RECODE, .value = bytes, .number = deadline_ms, .count = is_compressed};
    journal_write(&ref->store->journal, edit_about(ref, &recode));
    install_string(ref, is_compressed ? TYPE_COMPRESSED_STRING : TYPE_STRING, bytes, deadline_ms);
}

/* Replicas are sent the plain bytes, so that they never decompress in order to apply a record. */
void store_keep_plain(key_ref *ref) {
    if (ref->store->compression.encoder.encode) key_note_edited(ref);
    if (!ref->entry || !entry_is_compressed(ref->entry)) return;
    INVARIANT(ref->plain);
    store_set_string_form(ref, (slice){ref->plain, entry_string_length(ref->entry)}, false,
                          entry_deadline_ms(ref->entry));
    ref->store->compression.made_plain++;
}

/* The memory that the entry would take with a string of this length. */
static size_t entry_bytes_with(const key_ref *ref, size_t length) {
    size_t size = entry_size_for(ref->key.length, ref->entry->has_deadline, MIN(length, (size_t)LARGE_VALUE));
    return memory_footprint(ref->keyspace->link_bytes + size) +
           (length < LARGE_VALUE ? 0 : memory_footprint(sizeof(large_string)) + memory_footprint(length));
}

static recode_result recode(key_ref *ref, slice plain) {
    slice compressed = encode(ref, plain), form = compressed.length ? compressed : plain;
    size_t old_bytes = keyspace_entry_bytes(ref->keyspace, ref->entry), new_bytes = entry_bytes_with(ref, form.length);
    if (!entry_is_compressed(ref->entry) && new_bytes >= old_bytes) return RECODE_UNCHANGED;
    if (new_bytes > old_bytes && ref->store->used.bytes + new_bytes - old_bytes > eviction_limit_bytes(ref->store))
        return RECODE_NO_ROOM;
    store_set_string_form(ref, form, compressed.length, entry_deadline_ms(ref->entry));
    return compressed.length ? RECODE_COMPRESSED : RECODE_MADE_PLAIN;
}

recode_result store_recode(key_ref *ref) {
    if (!entry_is_compressed(ref->entry))
        return ref->entry->type == TYPE_STRING && !key_was_edited(ref) ? recode(ref, entry_string(ref->entry))
                                                                       : RECODE_UNCHANGED;
    if (store_decompress(ref)) return RECODE_DAMAGED;
    recode_result result = recode(ref, (slice){ref->plain, entry_string_length(ref->entry)});
    store_release_plain_copies(ref->store, 0);
    return result;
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
    if (!ref->entry) store_put_plain_string(ref, SLICE(""), NEVER);
    store_keep_plain(ref);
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
