/* Chooses and changes the form of a field's value: plain or compressed. */
#include "server/store/edit.h"
#include "server/store/types/contents.h"

void store_compress_field(const key_ref *ref, member *field) {
    slice compressed = store_encode(ref, field->value);
    field->is_compressed = compressed.length;
    if (field->is_compressed) field->value = compressed;
}

/* The record goes first, since the reference may borrow the entry's key. No group is open, so there is no undo step. */
void store_set_field_form(key_ref *ref, const member *field) {
    record recode = {RECORD_RECODE_FIELD, .member = field->name, .value = field->value, .number = field->deadline_ms,
                     .count = field->is_compressed};
    journal_write(&ref->store->journal, edit_about(ref, &recode));
    contents_recode(ref, field);
}

static ptrdiff_t growth_bytes(const key_ref *ref, const member *old, const member *new) {
    if (large_of(ref->entry)) return large_growth_bytes(large_of(ref->entry), new);
    size_t size = ref->keyspace->link_bytes + entry_size(ref->entry);
    return (ptrdiff_t)memory_footprint(size - old->value.length + new->value.length) -
           (ptrdiff_t)memory_footprint(size);
}

static recode_result recode(key_ref *ref, const member *old, slice plain) {
    member new = {old->name, plain, .deadline_ms = old->deadline_ms};
    if (store_may_compress_field(ref->store, plain)) store_compress_field(ref, &new);
    if (!old->is_compressed && !new.is_compressed) return RECODE_UNCHANGED;
    ptrdiff_t growth = growth_bytes(ref, old, &new);
    if (growth > 0 && ref->store->used.bytes + (size_t)growth > eviction_limit_bytes(ref->store)) return RECODE_NO_ROOM;

    /* The name's run is about to move. A longer name lies outside its run, and stays where it is. */
    char name[LARGE_VALUE];
    if (old->name.length <= sizeof name) {
        slice_copy(name, old->name);
        new.name.data = name;
    }
    store_set_field_form(ref, &new);
    return new.is_compressed ? RECODE_COMPRESSED : RECODE_MADE_PLAIN;
}

recode_result store_recode_field(key_ref *ref, const member *field) {
    slice plain = field->value;
    if (field->is_compressed && store_decompress_value(ref->store, &plain)) return RECODE_DAMAGED;
    recode_result result = recode(ref, field, plain);
    store_release_plain_copies(ref->store, 0);
    return result;
}
