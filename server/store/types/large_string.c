#include "server/store/types/large_string.h"

/* A rollback can leave a large string empty. */
static size_t allocated_size(const large_string *string) { return string->bytes ? MAX(string->length, 1) : 0; }

static large_string *allocate_string(void) {
    large_string *string = memory_allocate(NULL, sizeof *string);
    *string = (large_string){.base = {{memory_footprint(sizeof *string)}, TYPE_STRING}};
    return string;
}

large_string *large_string_create(size_t length) {
    large_string *string = allocate_string();
    large_string_resize(string, length);
    return string;
}

large_string *large_string_adopt(blob *blob) {
    large_string *string = allocate_string();
    string->bytes = blob->bytes;
    string->length = blob->length;
    meter_add(&string->base.meter, memory_footprint(blob->length));
    blob_give_to_key(blob, &string->shared, &string->base.meter);
    return string;
}

blob *large_string_share(large_string *string, memory_account *account) {
    if (!string->shared)
        blob_wrap_value(account, (slice){string->bytes, string->length}, &string->shared, &string->base.meter);
    return string->shared;
}

void large_string_unshare(large_string *string) {
    if (!string->shared) return;
    string->bytes = memcpy(memory_allocate(NULL, string->length), string->bytes, string->length);
    blob_take_from_key(string->shared);
}

void large_string_abandon(blob *shared) {
    large_string *string = CONTAINER_OF(shared->key_pointer, large_string, shared);
    meter_subtract(&string->base.meter, memory_footprint(string->length));
    string->bytes = NULL;
    blob_take_from_key(shared);
}

/* Size classes grow geometrically, so a string that keeps being appended to needs no spare room of its own. */
void large_string_resize(large_string *string, size_t length) {
    string->bytes = memory_resize(&string->base.meter, string->bytes, allocated_size(string), MAX(length, 1));
    string->length = length;
}

large_value *large_string_move(large_value *value, mover *mover) {
    if (((large_string *)value)->shared) return value;
    large_string *string = memory_move(mover, value, sizeof *string);
    string->bytes = memory_move(mover, string->bytes, allocated_size(string));
    return &string->base;
}

void large_string_free(large_value *value) {
    large_string *string = (large_string *)value;
    memory_free(NULL, string->bytes, allocated_size(string));
    memory_free(NULL, string, sizeof *string);
}
