/* A large run of bytes that exists once and is counted by reference: a value, an argument or a message. Replies,
 * records and the backlog point into it, and its bytes never change while they do.
 *
 * At most one key holds a blob as its value. The bytes then count as that key's data. At all other times they count as
 * a buffer: of the replication links if one of those has a reference, and else of the clients. So evicting a key always
 * frees room for data, even while the value is still being sent.
 *
 * Other threads may read the bytes, but only the command thread may touch the blob. A key lets go of it before the key
 * is freed on another thread. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/list.h"

typedef struct blob {
    char *bytes;
    size_t length, capacity;
    memory_account *account;
    size_t references, link_references; /* links' references count in both; a key's counts in neither */

    /* While a key holds it. */
    struct blob **key_pointer; /* the key's pointer to it, which is cleared when the last reference goes */
    const meter *key_meter;
    list_node in_account;
} blob;

/* In these functions, `holder` is the meter of the reference's owner. It tells a link's references from a client's. */

/* Allocates a blob with one reference, the caller's. The caller fills the bytes. */
blob *blob_create(memory_account *account, const meter *holder, size_t length);

/* Makes a blob of the buffer's memory, and leaves the buffer empty. The holder of its one reference is the buffer's
 * meter. */
blob *blob_from_buffer(memory_account *account, buffer *buffer);

void blob_retain(blob *blob, const meter *holder);
void blob_release(blob *blob, const meter *holder);

static inline slice blob_slice(const blob *blob) { return (slice){blob->bytes, blob->length}; }

/* Shrinks the blob to this part of its bytes, which moves to the start. The caller must have the only reference. */
void blob_narrow(blob *blob, slice part);

/* Makes a blob of a key's value, and stores it in `*key_pointer`. The caller must take a reference at once. */
void blob_wrap_value(memory_account *account, slice value, blob **key_pointer, const meter *key_meter);

/* Whether a key could take it as its value. */
static inline bool blob_is_adoptable(const blob *blob) { return !blob->key_pointer && blob->capacity == blob->length; }

/* Makes the blob a key's value. The key then counts the bytes on its own meter, and frees them if it is the last to
 * need them. */
void blob_give_to_key(blob *blob, struct blob **key_pointer, const meter *key_meter);

/* Detaches the blob from its key. The caller must subtract the bytes from the key's meter. */
void blob_take_from_key(blob *blob);

/* Iterates over the blobs whose keys are counted under this meter, and returns NULL at the end. `*cursor` starts as
 * NULL. */
blob *blob_next_under(memory_account *account, const meter *ancestor, list_node **cursor);
