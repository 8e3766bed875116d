/* Counts a blob's references, and charges its bytes to the right meter as its holders change. */
#include "common/containers/blob.h"

#include "common/invariant.h"

/* The meter that is charged for the blob. NULL while a key holds it, since the key's own meter then counts it. */
static meter *meter_of(const blob *blob) {
    if (blob->key_pointer) return NULL;
    return blob->link_references ? &blob->account->links : &blob->account->clients;
}

static void count_in(const blob *blob) { meter_add(meter_of(blob), memory_footprint(blob->capacity)); }

static void count_out(const blob *blob) { meter_subtract(meter_of(blob), memory_footprint(blob->capacity)); }

static blob *wrap(memory_account *account, slice bytes, size_t capacity) {
    blob *created = memory_allocate(NULL, sizeof *created);
    *created = (blob){(char *)bytes.data, bytes.length, capacity, account};
    count_in(created);
    return created;
}

blob *blob_create(memory_account *account, const meter *holder, size_t length) {
    blob *created = wrap(account, (slice){memory_allocate(NULL, length), length}, length);
    blob_retain(created, holder);
    return created;
}

blob *blob_from_buffer(memory_account *account, buffer *buffer) {
    blob *created = wrap(account, (slice){buffer->data, buffer->length}, buffer->capacity);
    blob_retain(created, buffer->meter);
    meter_subtract(buffer->meter, memory_footprint(buffer->capacity));
    *buffer = (struct buffer){.meter = buffer->meter};
    return created;
}

static void set_link_references(blob *blob, size_t count) {
    count_out(blob);
    blob->link_references = count;
    count_in(blob);
}

void blob_retain(blob *blob, const meter *holder) {
    blob->references++;
    if (holder == &blob->account->links) set_link_references(blob, blob->link_references + 1);
}

void blob_release(blob *blob, const meter *holder) {
    if (holder == &blob->account->links) set_link_references(blob, blob->link_references - 1);
    if (--blob->references) return;
    if (blob->key_pointer)
        *blob->key_pointer = NULL;
    else
        memory_free(meter_of(blob), blob->bytes, blob->capacity);
    list_remove(&blob->in_account);
    memory_free(NULL, blob, sizeof *blob);
}

void blob_narrow(blob *blob, slice part) {
    INVARIANT(blob->references == 1 && !blob->key_pointer);
    memmove(blob->bytes, part.data, part.length);
    blob->bytes = memory_resize(meter_of(blob), blob->bytes, blob->capacity, part.length);
    blob->length = blob->capacity = part.length;
}

/* The account's list of blobs that keys hold. It is initialised on first use, since an account starts zeroed. */
static list_node *held_by_keys(memory_account *account) {
    if (!list_is_linked(&account->shared_values)) list_init(&account->shared_values);
    return &account->shared_values;
}

void blob_give_to_key(blob *blob, struct blob **key_pointer, const meter *key_meter) {
    count_out(blob);
    *key_pointer = blob;
    blob->key_pointer = key_pointer;
    blob->key_meter = key_meter;
    list_append(held_by_keys(blob->account), &blob->in_account);
}

void blob_wrap_value(memory_account *account, slice value, blob **key_pointer, const meter *key_meter) {
    blob_give_to_key(wrap(account, value, value.length), key_pointer, key_meter);
}

void blob_take_from_key(blob *blob) {
    *blob->key_pointer = NULL;
    blob->key_pointer = NULL;
    list_remove(&blob->in_account);
    count_in(blob);
}

blob *blob_next_under(memory_account *account, const meter *ancestor, list_node **cursor) {
    list_node *head = held_by_keys(account);
    for (*cursor = *cursor ? *cursor : head->next; *cursor != head;) {
        blob *next = CONTAINER_OF(*cursor, blob, in_account);
        *cursor = (*cursor)->next;
        for (const meter *each = next->key_meter; each; each = each->parent)
            if (each == ancestor) return next;
    }
    return NULL;
}
