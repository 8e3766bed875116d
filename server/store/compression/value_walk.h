/* Goes through the values that are compressed or could be, in strings and in hashes, while the data goes on changing.
 *
 * It takes keys in the order of key_walk.h, and stays at a hash until it has been through the fields. A step looks at
 * one run at most. It holds no pointers, and may miss a value that moves meanwhile. */
#pragma once

#include "server/store/compression/key_walk.h"
#include "server/store/types/member.h"

/* Zeroed, it is at the start. */
typedef struct value_walk {
    key_walk keys;
    size_t bucket, item; /* the next in the present hash */
    size_t passed_keys;
    size_t passed_bytes; /* the memory of those, and of what it has passed of the present one */
} value_walk;

/* It is valid until the data changes. */
typedef struct held_value {
    keyspace *holder;
    entry *entry;
    member field; /* of a string, only `value`, `is_compressed` and the key's deadline are set */
} held_value;

/* Finds the next value, dead or alive; plain ones only `with_plain`. Returns false after a step that met none, which
 * need not be the end. */
bool value_walk_step(value_walk *walk, const store *store, bool with_plain, held_value *found);

/* The id of the dictionary that the value needs, or -1. */
static inline int held_dictionary_id(const held_value *held) {
    return held->field.is_compressed ? compressed_dictionary_id(held->field.value) : -1;
}
