/* Writes a large value in small steps, as it was when it was frozen, while commands go on changing it.
 *
 * The value is not copied. Before a part changes that has not been written yet, that part is encoded and kept. So a
 * change costs about its own size, however large the value is. */
#pragma once

#include "server/rdb/value.h"

typedef struct frozen_value {
    const struct frozen_operations *operations;
    const store *store;
    const hash_secret *secret; /* of its members */
    entry *entry;              /* a copy, which points to the same large value; the key's own entry may move or go */
    buffer *output;            /* its meter is charged for all that is kept */
} frozen_value;

/* What a type provides. Its state starts with a frozen_value, and is otherwise zeroed. */
typedef struct frozen_operations {
    size_t state_bytes;
    void (*begin)(frozen_value *value, const rdb_style *style); /* writes the head */
    void (*before)(frozen_value *value, const coming_change *change);
    bool (*write_more)(frozen_value *value);
    void (*end)(frozen_value *value);
} frozen_operations;

extern const frozen_operations frozen_string_operations, frozen_member_operations, frozen_list_operations,
    frozen_stream_operations;

/* Writes the kind, the key and the start of a large value. Returns NULL, and writes nothing, for a type that cannot be
 * written in steps. The value must stay at its address, and `output` too, until frozen_value_destroy. */
frozen_value *frozen_value_create(const store *store, const hash_secret *secret, const entry *entry,
                                  const rdb_style *style, buffer *output);

void frozen_value_destroy(frozen_value *value);

/* Must be called before each change to the value. It may add to the output. */
static inline void frozen_value_before(frozen_value *value, const coming_change *change) {
    value->operations->before(value, change);
}

/* Takes a step of some microseconds. Returns false once the value is whole: it may then only be destroyed. */
static inline bool frozen_value_write_more(frozen_value *value) { return value->operations->write_more(value); }

/* For the types: moves encoded bytes to the output, and frees their buffer. */
void frozen_value_hand_over(buffer *encoded, buffer *output);
