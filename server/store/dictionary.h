/* A map from names to values of one size, which it owns and never moves. */
#pragma once

#include "server/store/table.h"

typedef struct dictionary {
    table table;
    size_t value_bytes;
} dictionary;

dictionary dictionary_make(size_t value_bytes, const hash_secret *secret, meter *meter);

/* Empties it. It can be used again. */
void dictionary_clear(dictionary *dictionary);

static inline size_t dictionary_count(const dictionary *dictionary) { return dictionary->table.count; }

void *dictionary_find(const dictionary *dictionary, slice name);

/* The value under this name, which is new and zeroed if there was none. */
void *dictionary_add(dictionary *dictionary, slice name);

void dictionary_remove(dictionary *dictionary, void *value);

slice dictionary_name(const dictionary *dictionary, const void *value);

/* Starts zeroed. */
typedef struct dictionary_walk {
    size_t bucket, position;
} dictionary_walk;

/* The next value, or NULL at the end. If the dictionary changes during a walk, the walk may miss or repeat values. */
void *dictionary_next(const dictionary *dictionary, dictionary_walk *walk);
